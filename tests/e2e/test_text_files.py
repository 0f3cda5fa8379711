"""Files of keys, certificates, tokens and secrets, as PowerShell and Notepad save them."""

import pytest

from harness import BERTH

BAD_INPUT = 2
AS_WINDOWS_SAVES = pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])


@pytest.fixture
def secured():
    return True


def save(path, text, encoding):
    path.write_text(text, encoding=encoding, newline="\r\n")
    return path


@AS_WINDOWS_SAVES
def test_the_server_and_the_cli_read_every_file_of_the_key_folder(server, berth, encoding):
    # The restart must decrypt this with the master key.
    berth("secret", "put", "db", stdin="hunter2")
    for path in server.keys_dir.iterdir():
        save(path, path.read_text(), encoding)
    berth("init", "--data-dir", server.data_dir, "--renew")
    save(server.keys_dir / "server.crt", (server.keys_dir / "server.crt").read_text(), encoding)
    server.restart()
    assert "db" in berth("secret", "list").stdout


@AS_WINDOWS_SAVES
def test_an_agent_reads_its_join_token(server, berth, spawn, tmp_path, encoding):
    token = save(tmp_path / "token", berth("token", "create").stdout, encoding)
    berth.wait_for_instances(1, spawn(BERTH, "fleet", "--server", server.grpc_address,
                                      "--cpu", "1024", "--memory", "1024",
                                      "--join-token-file", token))


@AS_WINDOWS_SAVES
def test_a_secret_keeps_no_mark(berth, tmp_path, encoding):
    longest = "x" * 65536
    berth("secret", "put", "db", "--file", save(tmp_path / "value", longest + "\n", encoding))
    refusal = berth("secret", "put", "db", "--file", save(tmp_path / "value", "\n", encoding),
                    code=BAD_INPUT)
    assert "the value is empty" in refusal.stderr


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32"])
def test_another_encoding_is_named(server, berth, tmp_path, encoding):
    for variable, name in [("BERTH_CREDENTIALS", "admin.credentials"), ("BERTH_CA_FILE", "ca.crt")]:
        path = save(tmp_path / name, (server.keys_dir / name).read_text(), encoding)
        said = berth("status", env={variable: path}, code=BAD_INPUT).stderr
        assert f"{path}: the file is binary, UTF-32, or UTF-16 without a byte-order mark" in said


def test_a_damaged_ca_file_is_blamed_and_not_the_server(server, berth, tmp_path):
    path = tmp_path / "ca.crt"
    path.write_text(server.ca_file.read_text().replace("\n", " "))
    assert "no whole certificate" in berth("status", env={"BERTH_CA_FILE": path},
                                           code=BAD_INPUT).stderr


def test_a_key_file_may_have_its_names_in_capitals(server, berth, tmp_path):
    path = tmp_path / "credentials"
    path.write_text(f"[default]\nAWS_ACCESS_KEY_ID={server.key.id}\n"
                    f"AWS_SECRET_ACCESS_KEY={server.key.secret}\n")
    assert "admin" in berth("key", "list", env={"BERTH_CREDENTIALS": path}).stdout


@pytest.mark.parametrize("line_end", ["\r", "\N{NO-BREAK SPACE}\n"], ids=["cr", "no-break-space"])
def test_a_key_file_reads_as_botocore_reads_it(server, berth, tmp_path, line_end):
    path = tmp_path / "credentials"
    lines = ["[default]", f"aws_access_key_id = {server.key.id}",
             f"aws_secret_access_key = {server.key.secret}", ""]
    path.write_bytes(line_end.join(lines).encode())
    assert "admin" in berth("key", "list", env={"BERTH_CREDENTIALS": path}).stdout
