#include "tests/engine/world/endpoints.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "server/modules/discovery/discovery_pages.h"
#include "server/wires/dns/dns_zone.h"
#include "tests/engine/world/restore_world.h"

namespace berth {
namespace {

void ResizeWeb(World& world, int count) {
  world.Call<v1::UpdateServiceResponse>(absl::StrCat("service: web, desiredCount: ", count));
}

TEST(Endpoints, AreReachedAsTheirNetworkModeSays) {
  World world("subnets: [{id: subnet-a, cidr: 10.80.0.0/24}]");
  AddHostAt(world, "192.0.2.1");
  Expose(world, "bridge", world.Define("bridge", kListensOn80), 1);
  Expose(world, "host", world.Define("host", kListensOn80, "networkMode: host"), 1);
  Expose(world, "awsvpc", world.Define("awsvpc", kListensOn80, "networkMode: awsvpc"), 1,
         InSubnets("subnet-a"));
  world.Run(world.Define("standalone", kListensOn80));
  EXPECT_THAT(Published(world),
              UnorderedElementsAre("192.0.2.1:32769", "192.0.2.1:80", "10.80.0.4:80"));
}

TEST(Endpoints, FollowATasksHealth) {
  World world;
  Host& host = AddHostAt(world, "192.0.2.1");
  const std::string checked =
      absl::StrCat(kListensOn80, ", healthCheck: {command: [CMD, ok]}, ", Behaves("HEALTHY=10"));
  const std::string task = Expose(world, "web", world.Define("web", checked), 1).at(0);
  EndpointReader reader(world);
  world.Advance(absl::Seconds(9));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  EXPECT_THAT(reader.Read(), IsEmpty());

  world.Advance(absl::Seconds(1));
  EXPECT_THAT(reader.Read(), ElementsAre(task));
  host.SetHealth(task, false);
  EXPECT_THAT(reader.Read(), IsEmpty());
  EXPECT_THAT(Published(world), IsEmpty());
}

TEST(Endpoints, LeaveAWholeDeregistrationDelayBeforeTheSignal) {
  World world;
  Host& host = AddHostAt(world, "192.0.2.1");
  const std::string task = Expose(world, "web", world.Define("web", kListensOn80), 1).at(0);
  ResizeWeb(world, 0);
  const absl::Time left_at = world.now();
  EXPECT_THAT(Published(world), IsEmpty());

  world.Restart();
  EXPECT_THAT(Published(world), IsEmpty());
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(host.StopOrderedAt(task) - left_at, absl::Seconds(15));
}

TEST(Endpoints, AreNotPublishedBeforeTheyAreDurable) {
  World world;
  Host& host = AddHostAt(world, "192.0.2.1");
  host.environment["START"] = "1";
  Expose(world, "web", world.Define("web", kListensOn80), 1);
  EndpointReader reader(world);
  reader.Read();

  world.disk_syncs = false;
  world.Advance(absl::Seconds(1));
  ASSERT_TRUE(world.state().tasks().begin()->second->ready());
  EXPECT_THAT(reader.Read(), IsEmpty());
  EXPECT_THAT(Published(world), IsEmpty());
  world.disk_syncs = true;
  EXPECT_THAT(reader.Read(), SizeIs(1));
  EXPECT_THAT(Published(world), SizeIs(1));
}

TEST(Endpoints, OutlastARestartButNotTheLossOfTheirHost) {
  World world;
  AddHostAt(world, "192.0.2.1");
  Expose(world, "web", world.Define("web", kListensOn80), 1);
  const std::string page = TraefikPage(world);
  world.Restart(absl::Hours(1), /*hosts_return=*/false);
  EXPECT_THAT(Published(world), SizeIs(1));
  EXPECT_EQ(TraefikPage(world), page);

  world.Advance(absl::Minutes(10));
  EXPECT_THAT(Published(world), IsEmpty());
}

TEST(Endpoints, AreWithheldFromEveryReaderAfterARestoreUntilTheHostsHaveReported) {
  restore_test::RestoreWorld world;
  Host& host = AddHostAt(world, "192.0.2.1");
  const Ids tasks =
      Expose(world, "web", world.Define("web", kListensOn80), 1,
             absl::StrCat(kInFrontGroup, ", serviceRegistries: [{registryArn: web}]"));
  const auto page_status = [&] {
    return world.discovery_pages().Answer({.method = "GET", .path = "/discovery/traefik"}).status;
  };
  const auto dns_code = [&] {
    // This asks for the A records of web.default.berth.
    constexpr char kQuery[] = "id\0\0\0\1\0\0\0\0\0\0\3web\7default\5berth\0\0\1\0\1";
    DnsZone zone(world.endpoints(), Random(1));
    return zone.Answer({kQuery, sizeof(kQuery) - 1}, DnsTransport::kUdp).at(3) & 0xF;
  };
  constexpr int kNoError = 0;
  constexpr int kServerFailure = 2;
  world.BackUp();
  world.RestoreAlone();
  EndpointReader reader(world);
  EXPECT_FALSE(reader.ReadOne());
  EXPECT_EQ(page_status(), 503);
  EXPECT_EQ(dns_code(), kServerFailure);

  world.Return(host);
  EXPECT_EQ(reader.Read(), tasks);
  EXPECT_EQ(page_status(), 200);
  EXPECT_EQ(dns_code(), kNoError);
}

TEST(Endpoints, FollowTheAddressOfTheirHost) {
  World world;
  Host& host = world.AddHost();
  Expose(world, "web", world.Define("web", kListensOn80), 1);
  EXPECT_THAT(EndpointReader(world).Read(), SizeIs(1));
  EXPECT_THAT(Published(world), IsEmpty());

  host.Disconnect();
  host.hello.set_address("192.0.2.7");
  host.Connect();
  world.Settle();
  EXPECT_THAT(Published(world), ElementsAre("192.0.2.7:32769"));
}

TEST(Endpoints, OfSeveralServicesShareATargetGroup) {
  World world;
  AddHostAt(world, "192.0.2.1");
  const std::string arn =
      "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/front/73e2d6bc24d8a067";
  const std::string definition = world.Define("web", kListensOn80);
  const std::string blue = Expose(world, "blue", definition, 1).at(0);
  const std::string green = Expose(world, "green", definition, 1,
                                   "loadBalancers: [{targetGroupArn: '" + arn +
                                       "', containerName: app, containerPort: 80}]")
                                .at(0);
  const std::string hidden = Expose(world, "hidden", definition, 1, "tags: []").at(0);

  EXPECT_THAT(EndpointReader(world, "", arn).Read(), UnorderedElementsAre(blue, green));
  EXPECT_THAT(EndpointReader(world, "hidden").Read(), ElementsAre(hidden));
  EXPECT_THAT(EndpointReader(world, "hidden", "front").Read(), IsEmpty());
  EXPECT_TRUE(absl::IsNotFound(EndpointReader(world, "absent").peer->closed.value()));
}

TEST(Endpoints, RefuseANameThatIsNotOneDnsLabel) {
  World world;
  const std::string service =
      "serviceName: web, desiredCount: 1, taskDefinition: " + world.Define("web", kListensOn80);
  const auto refusal = [&](const std::string& more) {
    return std::string(world.Try("CreateService", service + ", " + more).message());
  };
  EXPECT_THAT(
      refusal("loadBalancers: [{loadBalancerName: 'a`b', containerName: app, containerPort: 80}]"),
      HasSubstr("the name \"a`b\" is not valid"));
  for (const std::string& arn :
       {std::string("a.b"), std::string("service/"), std::string(64, 'a')}) {
    EXPECT_THAT(refusal("serviceRegistries: [{registryArn: '" + arn + "'}]"),
                HasSubstr("serviceRegistries[0].registryArn: the name"));
  }
}

TEST(Endpoints, GiveTraefikATargetGroupForAsLongAsAServiceNamesIt) {
  World world;
  AddHostAt(world, "192.0.2.1");
  EXPECT_EQ(TraefikPage(world), "{}\n");
  const std::string grpc = "memory: 4, portMappings: [{containerPort: 80, appProtocol: grpc}]";
  Expose(world, "web", world.Define("web", grpc), 0);
  EXPECT_THAT(
      TraefikPage(world),
      HasSubstr(R"("front":{"loadBalancer":{"passHostHeader":true,"serversTransport":"berth"}})"));

  ResizeWeb(world, 1);
  EXPECT_THAT(TraefikPage(world), HasSubstr(R"("servers":[{"url":"h2c://192.0.2.1:32769"}])"));
  EXPECT_THAT(TraefikPage(world, "domain=apps.test"), HasSubstr("Host(`front.apps.test`)"));
  world.Call<v1::DeleteServiceResponse>("service: web, force: true");
  EXPECT_EQ(TraefikPage(world), "{}\n");
}

TEST(Endpoints, GiveTraefikRetriesInEachServiceOrInEachRouter) {
  World world;
  AddHostAt(world, "192.0.2.1");
  Expose(world, "web", world.Define("web", kListensOn80), 1);
  const std::string balancer =
      R"({"http":{"services":{"front":{"loadBalancer":{"passHostHeader":true,)"
      R"("serversTransport":"berth","servers":[{"url":"http://192.0.2.1:32769"}]})";
  const std::string retry = R"(,"middlewares":["berth-retry"])";
  const std::string router =
      R"json(}},"routers":{"front":{"rule":"Host(`front.apps.test`)","service":"front")json";
  const std::string shared =
      R"(}},"middlewares":{"berth-retry":{"retry":{"attempts":20,"initialInterval":"50ms"}}},)"
      R"("serversTransports":{"berth":{"maxIdleConnsPerHost":200,)"
      R"("forwardingTimeouts":{"dialTimeout":"300ms","idleConnTimeout":"3s"}}}}})"
      "\n";
  EXPECT_EQ(TraefikPage(world, "retry=services"), balancer + retry + shared);
  EXPECT_EQ(TraefikPage(world, "domain=apps.test&retry=services"),
            balancer + retry + router + shared);
  EXPECT_EQ(TraefikPage(world, "domain=apps.test"), balancer + router + retry + shared);
  EXPECT_EQ(TraefikPage(world, "retry=routers"), balancer + shared);
  EXPECT_EQ(TraefikPage(world), balancer + absl::StrReplaceAll(shared, {{"300ms", "2s"}}));
  EXPECT_THAT(TraefikPage(world, "transport=mine@file"),
              HasSubstr(R"("serversTransport":"mine@file")"));
  EXPECT_EQ(TraefikPage(world, "retry=no"),
            "retry: \"no\" is not valid; use services or routers\n");
}

TEST(Endpoints, HaveTraefikCheckAHealthPathThatAllServersOfSeveralHostsShare) {
  World world;
  AddHostAt(world, "192.0.2.1");
  AddHostAt(world, "192.0.2.2");
  const std::string definition = world.Define("web", kListensOn80);
  const std::string with_path =
      absl::StrCat(kInFrontGroup, ", tags: [{key: 'berth:health-path', value: /up}]");
  Expose(world, "web", definition, 1, with_path);
  EXPECT_THAT(TraefikPage(world), Not(HasSubstr("healthCheck")));

  ResizeWeb(world, 2);
  EXPECT_THAT(TraefikPage(world),
              HasSubstr(R"("healthCheck":{"path":"/up","interval":"2s","timeout":"5s",)"
                        R"("followRedirects":false})"));
  Expose(world, "without-path", definition, 1);
  EXPECT_THAT(TraefikPage(world), Not(HasSubstr("healthCheck")));
}

TEST(Endpoints, ComeInPagesThatChangesDoNotSpoilAndThenOneByOne) {
  World world;
  AddHostAt(world, "192.0.2.1", kG8);
  Expose(world, "web", world.Define("web", kListensOn80), 1200);
  EndpointReader reader(world);
  ASSERT_TRUE(reader.ReadOne());
  EXPECT_TRUE(reader.last.partial());
  world.Stop(reader.known.begin()->first);
  ResizeWeb(world, 1100);
  EXPECT_EQ(reader.Read(), SortedTasksOf(world, "web"));

  reader.entries = 0;
  ResizeWeb(world, 1101);
  EXPECT_THAT(reader.Read(), SizeIs(1101));
  EXPECT_EQ(reader.entries, 1);
  EXPECT_EQ(reader.snapshots, 1);
}

TEST(Endpoints, BeginAgainForAReaderThatHasMissedRemovals) {
  World world;
  AddHostAt(world, "192.0.2.1", kG8);
  Expose(world, "web", world.Define("web", kListensOn80), 5);
  EndpointReader stalled(world);
  ResizeWeb(world, 0);
  ResizeWeb(world, discovery::EndpointJournal::kMaxRemovals + 2);
  ResizeWeb(world, 2);
  EXPECT_THAT(stalled.peer->received, SizeIs(1));

  EXPECT_EQ(stalled.Read(), SortedTasksOf(world, "web"));
  EXPECT_EQ(stalled.snapshots, 2);
  EXPECT_EQ(stalled.entries, 5 + 2);
}

}  // namespace
}  // namespace berth
