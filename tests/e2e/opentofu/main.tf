terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

variable "endpoint" {}
variable "team" { default = "platform" }
variable "insights" { default = "disabled" }
variable "release" { default = "1" }

provider "aws" {
  region = "us-east-1"
  endpoints {
    ecs            = var.endpoint
    batch          = var.endpoint
    sts            = var.endpoint
    ec2            = var.endpoint
    logs           = var.endpoint
    secretsmanager = var.endpoint
    ssm            = var.endpoint
  }
  default_tags {
    tags = { (var.team) = "owner" }
  }
}

data "aws_caller_identity" "current" {}

output "account" { value = data.aws_caller_identity.current.account_id }

resource "aws_ecs_cluster" "prod" {
  name = "prod"
  setting {
    name  = "containerInsights"
    value = var.insights
  }
  configuration {
    execute_command_configuration { logging = "DEFAULT" }
  }
}

resource "aws_ecs_cluster" "bare" {
  name = "bare"
}

# The test copies examples/terraform here.
module "example" {
  source   = "./example"
  endpoint = var.endpoint
}

# The example's provider again, but on a group that cannot run its task.
resource "aws_ecs_capacity_provider" "cpu" {
  name = "cpu"
  auto_scaling_group_provider {
    auto_scaling_group_arn         = "arn:aws:autoscaling:us-east-1:012345678901:autoScalingGroup:1:autoScalingGroupName/cpu"
    managed_termination_protection = "ENABLED"
    managed_scaling {
      status                    = "ENABLED"
      target_capacity           = 100
      minimum_scaling_step_size = 1
      maximum_scaling_step_size = 1
      instance_warmup_period    = 60 * var.release
    }
  }
}

resource "aws_ecs_cluster_capacity_providers" "bare" {
  cluster_name       = aws_ecs_cluster.bare.name
  capacity_providers = [aws_ecs_capacity_provider.cpu.name, "FARGATE"]
  default_capacity_provider_strategy {
    capacity_provider = aws_ecs_capacity_provider.cpu.name
    weight            = 1
  }
}

resource "aws_ecs_account_setting_default" "trunking" {
  name  = "awsvpcTrunking"
  value = "enabled"
}

# Leaves out all that ECS fills in.
resource "aws_ecs_task_definition" "web" {
  family = "web"
  container_definitions = jsonencode([{
    name         = "web"
    image        = "nginx:${var.release}"
    memory       = 128
    portMappings = [{ containerPort = 80 }]
    healthCheck  = { command = ["CMD", "true"] }
    environment  = [for name in ["ZONE", "APP", "MODE", "B", "YEAR", "EMPTY"] : { name = name, value = name == "EMPTY" ? "" : "010" }]
  }])
  volume { name = "scratch" }
}

resource "aws_ecs_task_definition" "tune" {
  family                   = "tune"
  network_mode             = "awsvpc"
  requires_compatibilities = ["FARGATE", "EC2"]
  cpu                      = 1024
  memory                   = 2048
  pid_mode                 = "task"
  execution_role_arn       = "arn:aws:iam::012345678901:role/start"
  container_definitions = jsonencode([
    {
      name                   = "train"
      image                  = "registry.example/train:1"
      command                = ["python", "train.py"]
      portMappings           = [{ containerPort = 6006, name = "board" }]
      dependsOn              = [{ containerName = "fetch", condition = "SUCCESS" }]
      mountPoints            = [{ sourceVolume = "data", containerPath = "/data" }]
      resourceRequirements   = [{ type = "GPU", value = "1" }]
      ulimits                = [{ name = "memlock", softLimit = -1, hardLimit = -1 }]
      linuxParameters        = { sharedMemorySize = 512, capabilities = { add = ["IPC_LOCK"] } }
      logConfiguration       = { logDriver = "awslogs", options = { awslogs-group = "train" } }
      dockerLabels           = { team = "ml" }
      readonlyRootFilesystem = false
    },
    { name = "fetch", image = "busybox", essential = false },
  ])
  volume {
    name      = "data"
    host_path = "/srv/data"
  }
  volume {
    name = "cache"
    docker_volume_configuration {
      scope         = "shared"
      autoprovision = true
    }
  }
  volume {
    name = "models"
    efs_volume_configuration { file_system_id = "fs-1" }
  }
  ephemeral_storage { size_in_gib = 30 }
  runtime_platform {
    cpu_architecture        = "X86_64"
    operating_system_family = "LINUX"
  }
  placement_constraints {
    type       = "memberOf"
    expression = "attribute:ecs.instance-type =~ g4dn.*"
  }
}

resource "aws_ecs_task_definition" "logs" {
  family                = "fluent"
  container_definitions = jsonencode([{ name = "logs", image = "fluent-bit:${var.release}", memory = 64 }])
}

# The services are in the default cluster, which has instances before anything is applied.
resource "aws_ecs_service" "web" {
  name                  = "web"
  task_definition       = aws_ecs_task_definition.web.arn
  desired_count         = 2
  wait_for_steady_state = true
  tags                  = { "berth:deregistration-seconds" = "0" }
  deployment_circuit_breaker {
    enable   = true
    rollback = true
  }
  ordered_placement_strategy {
    type  = "spread"
    field = "instanceId"
  }
  # The second release has none, so that an update has to empty a list.
  dynamic "load_balancer" {
    for_each = var.release == "1" ? ["web"] : []
    content {
      target_group_arn = "arn:aws:elasticloadbalancing:us-east-1:012345678901:targetgroup/web/1"
      container_name   = "web"
      container_port   = 80
    }
  }
  service_registries {
    registry_arn   = "arn:aws:servicediscovery:us-east-1:012345678901:service/web"
    container_name = "web"
    container_port = 80
  }
}

resource "aws_ecs_service" "logs" {
  name                  = "logs"
  task_definition       = aws_ecs_task_definition.logs.arn
  scheduling_strategy   = "DAEMON"
  wait_for_steady_state = true
  tags                  = { "berth:drain" = "keep", "berth:settle-seconds" = "0" }
}

resource "aws_batch_scheduling_policy" "teams" {
  name = "teams"
  fair_share_policy {
    share_decay_seconds = 3600 * var.release
    share_distribution {
      share_identifier = "vision*"
      weight_factor    = 0.1
    }
  }
}

resource "aws_batch_compute_environment" "burst" {
  name = "burst"
  type = "MANAGED"
  compute_resources {
    type          = "EC2"
    max_vcpus     = 8 * var.release
    instance_type = ["m5"]
    subnets       = ["subnet-a"]
    instance_role = "arn:aws:iam::012345678901:instance-profile/host"
  }
}

resource "aws_cloudwatch_log_group" "web" {
  name              = "/ecs/web"
  retention_in_days = 14
}
