"""EC2's, Secrets Manager's and SSM's calls, through boto3."""

import pytest

from harness import definition


@pytest.fixture
def server_config():
    return {"subnets": [{"id": "subnet-a", "zone": "a", "cidr": "10.80.0.0/24"}]}


@pytest.fixture
def secured():
    return True


@pytest.fixture
def ec2(server):
    return server.boto3_client("ec2")


@pytest.fixture
def reader(server):
    return server.make_key("reader", "deployer", "--cluster", "default", "--read-secrets")


def code_of(client, operation, **request):
    with pytest.raises(client.exceptions.ClientError) as refusal:
        getattr(client, operation)(**request)
    return refusal.value.response["Error"]["Code"]


def test_a_group_comes_back_as_it_was_given(ec2):
    tags = [{"Key": "team", "Value": "<a> & 'b' é"}]
    group = ec2.create_security_group(
        GroupName="db", Description="The database",
        TagSpecifications=[{"ResourceType": "security-group", "Tags": tags}])["GroupId"]
    rule = {"IpProtocol": "tcp", "FromPort": 5432, "ToPort": 5432, "Ipv6Ranges": [],
            "IpRanges": [{"CidrIp": "10.0.0.0/8", "Description": "The office"}],
            "PrefixListIds": [], "UserIdGroupPairs": [{"GroupId": group, "UserId": "000000000000"}]}
    added = ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[rule])
    [found] = ec2.describe_security_groups(
        Filters=[{"Name": "tag:team", "Values": ["<a>*"]}])["SecurityGroups"]
    assert (found["GroupName"], found["Tags"], found["IpPermissions"]) == ("db", tags, [rule])
    assert found["IpPermissionsEgress"][0]["IpRanges"] == [{"CidrIp": "0.0.0.0/0"}]

    request = {"GroupId": group, "IpPermissions": [rule]}
    assert code_of(ec2, "authorize_security_group_ingress", **request) == (
        "InvalidPermission.Duplicate")
    ec2.revoke_security_group_ingress(GroupId=group, SecurityGroupRuleIds=[
        one["SecurityGroupRuleId"] for one in added["SecurityGroupRules"]])
    assert code_of(ec2, "revoke_security_group_ingress", **request) == "InvalidPermission.NotFound"
    assert code_of(ec2, "delete_security_group", GroupId=group, DryRun=True) == "DryRunOperation"
    ec2.delete_security_group(GroupId=group)
    assert code_of(ec2, "describe_security_groups", GroupIds=[group]) == "InvalidGroup.NotFound"
    assert code_of(ec2, "describe_instances") == "InvalidAction"


def test_subnets_and_interfaces_are_what_berth_knows(ec2, berth, start_fleet):
    start_fleet(enis=1, zone="a")
    group = berth("security-group", "create", "web").stdout.strip()
    task = berth.wait_for_task(berth.start(definition(networkMode="awsvpc"), "--subnet=subnet-a",
                                           "--security-group=web"), "RUNNING")
    details = {one["name"]: one["value"] for one in task["attachments"][0]["details"]}
    [interface] = ec2.describe_network_interfaces(
        NetworkInterfaceIds=[details["networkInterfaceId"]])["NetworkInterfaces"]
    assert interface["PrivateIpAddress"] == details["privateIPv4Address"]
    assert interface["Groups"] == [{"GroupId": group, "GroupName": "web"}]
    [subnet] = ec2.describe_subnets()["Subnets"]
    assert (subnet["SubnetId"], subnet["AvailableIpAddressCount"]) == ("subnet-a", 250)
    assert [vpc["VpcId"] for vpc in ec2.describe_vpcs()["Vpcs"]] == [subnet["VpcId"]]
    assert code_of(ec2, "delete_security_group", GroupId=group) == "DependencyViolation"


def test_a_secret_keeps_its_versions_and_only_a_reader_gets_them(server, reader):
    manager = server.boto3_client("secretsmanager", key=reader)
    first = manager.create_secret(Name="shop/db", SecretString="one",
                                  Tags=[{"Key": "dagster", "Value": ""}])
    second = manager.put_secret_value(SecretId=first["ARN"], SecretString="two")
    assert manager.describe_secret(SecretId="shop/db")["VersionIdsToStages"] == {
        first["VersionId"]: ["AWSPREVIOUS"], second["VersionId"]: ["AWSCURRENT"]}
    assert manager.get_secret_value(SecretId="shop/db", VersionStage="AWSPREVIOUS")[
        "SecretString"] == "one"
    assert [one["ARN"] for one in manager.list_secrets(
        Filters=[{"Key": "tag-key", "Values": ["dagster"]}])["SecretList"]] == [first["ARN"]]

    writer = server.boto3_client("secretsmanager", key=server.make_key("ci", "deployer"))
    assert code_of(writer, "get_secret_value", SecretId="shop/db") == "AccessDeniedException"
    assert code_of(manager, "create_secret", Name="shop/db") == "ResourceExistsException"
    assert code_of(manager, "describe_secret", SecretId="shop") == "ResourceNotFoundException"
    manager.delete_secret(SecretId="shop/db")
    assert code_of(manager, "get_secret_value", SecretId="shop/db") == "InvalidRequestException"
    manager.restore_secret(SecretId="shop/db")
    assert manager.get_secret_value(SecretId="shop/db")["SecretString"] == "two"


def test_parameters_are_the_same_secrets(server, berth, reader):
    ssm = server.boto3_client("ssm", key=reader)
    ssm.put_parameter(Name="/shop/key", Value="one", Type="SecureString")
    assert code_of(ssm, "put_parameter", Name="/shop/key", Value="x", Type="String") == (
        "ParameterAlreadyExists")
    berth("secret", "put", "shop/key", stdin="two")
    assert [ssm.get_parameter(Name=name, WithDecryption=True)["Parameter"]["Value"]
            for name in ("/shop/key:1", "/shop/key")] == ["one", "two"]
    assert len(ssm.get_parameters_by_path(Path="/shop")["Parameters"]) == 1
    ssm.delete_parameter(Name="/shop/key")
    assert code_of(ssm, "get_parameter", Name="/shop/key") == "ParameterNotFound"


def test_the_cli_reads_peers_and_protocols_and_changes_a_services_groups(ec2, berth, ecs):
    first, second = (berth("security-group", "create", name).stdout.strip() for name in "ab")
    berth("security-group", "allow", "a", "--from=::1", "--from=10.0.0.1", "--protocol=6")
    [rule] = ec2.describe_security_groups(GroupIds=[first])["SecurityGroups"][0]["IpPermissions"]
    assert (rule["ToPort"], rule["Ipv6Ranges"]) == (65535, [{"CidrIpv6": "::1/128"}])
    assert "make it" not in berth("security-group", "allow", "a", "--from=10.0.0", code=2).stderr
    assert "addresses" in berth("security-group", "create", "10.0.0.1", code=2).stderr

    berth("service", "create", "web", berth.register(definition(networkMode="awsvpc")),
          "--subnet=subnet-a", "--security-group=a")
    berth("service", "deploy", "web", f"--security-group={second}")
    [service] = ecs.describe_services(services=["web"])["services"]
    network = service["networkConfiguration"]["awsvpcConfiguration"]
    assert (network["subnets"], network["securityGroups"]) == (["subnet-a"], [second])
