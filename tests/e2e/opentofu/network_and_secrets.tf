data "aws_subnet" "a" {
  id = "subnet-a"
}

data "aws_vpc" "only" {
  id = data.aws_subnet.a.vpc_id
}

resource "aws_security_group" "inline" {
  name   = "inline"
  vpc_id = data.aws_vpc.only.id
  tags   = { team = "shop" }

  ingress {
    protocol    = "tcp"
    from_port   = 80
    to_port     = 80
    self        = true
    cidr_blocks = [data.aws_vpc.only.cidr_block]
    description = "The web"
  }

  egress {
    protocol         = "-1"
    from_port        = 0
    to_port          = 0
    cidr_blocks      = ["0.0.0.0/0"]
    ipv6_cidr_blocks = ["::/0"]
  }
}

resource "aws_security_group" "db" {
  name_prefix = "db-"
}

resource "aws_vpc_security_group_ingress_rule" "db" {
  security_group_id            = aws_security_group.db.id
  referenced_security_group_id = aws_security_group.inline.id
  ip_protocol                  = "tcp"
  from_port                    = 5432
  to_port                      = 5432
  tags                         = { why = "queries" }
}

resource "aws_vpc_security_group_egress_rule" "db" {
  security_group_id = aws_security_group.db.id
  cidr_ipv4         = "10.0.0.0/8"
  ip_protocol       = "-1"
}

resource "aws_security_group_rule" "ping" {
  security_group_id = aws_security_group.db.id
  type              = "ingress"
  protocol          = "icmp"
  from_port         = -1
  to_port           = -1
  cidr_blocks       = ["10.0.0.0/8"]
}

resource "aws_secretsmanager_secret" "db" {
  name = "shop/db"
  tags = { team = "shop" }
}

resource "aws_secretsmanager_secret_version" "db" {
  secret_id     = aws_secretsmanager_secret.db.id
  secret_string = "not a real password"
}

resource "aws_ssm_parameter" "key" {
  name  = "/shop/key"
  type  = "SecureString"
  value = "not a real key"
}
