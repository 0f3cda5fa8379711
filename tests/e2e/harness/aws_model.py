"""AWS's own models of its APIs, which ship with the aws CLI, and checks of Berth against them."""

import json
import re
import subprocess
import urllib.error
import urllib.request

from .machine import ROOT, TOOLS, clean_environment, require_tool

SCALARS = {"TYPE_STRING": "string", "TYPE_INT32": "integer", "TYPE_INT64": "long",
           "TYPE_DOUBLE": "double", "TYPE_BOOL": "boolean"}
PYTHON_TYPES = {"string": (str,), "integer": (int,), "long": (int,), "double": (int, float),
                "boolean": (bool,), "timestamp": (int, float), "list": (list,), "map": (dict,),
                "structure": (dict,), "float": (int, float)}


def load_model(service):
    require_tool("aws")
    folder = f"lib/python*/site-packages/awscli/botocore/data/{service}"
    return json.loads(next(TOOLS.glob(f"{folder}/*/service-2.json")).read_text())


class Comparison:
    """Walks the requests and replies of every method of one AWS API beside the model's."""

    def __init__(self, model, scratch_folder):
        image = subprocess.run(
            [require_tool("buf"), "build", "--exclude-source-info", "-o", "-#format=json"],
            env=clean_environment(BUF_CACHE_DIR=scratch_folder), cwd=ROOT / "proto",
            stdout=subprocess.PIPE, check=True)
        files = json.loads(image.stdout)["file"]
        signing_name = model["metadata"]["endpointPrefix"]
        self.shapes = model["shapes"]
        self.faults, self.absent, self.seen, self.messages = set(), set(), set(), {}
        self.extra, self.refused = set(), {}
        for file in files:
            self.index("." + file["package"], file.get("messageType", []))
        [service] = [service for file in files for service in file.get("service", [])
                     if service["name"] == "ControlPlane"]
        default = option(service, "default_aws")
        # A method that several services share has the messages of the first.
        self.methods = {method["name"]: method for method in service["method"]
                        if (option(method, "aws") or default).split()[0] == signing_name}
        for name, method in self.methods.items():
            operation = model["operations"][name]
            self.compare_structure(method["inputType"], operation["input"]["shape"])
            self.compare_structure(method["outputType"], operation["output"]["shape"])

    def index(self, scope, messages):
        for message in messages:
            self.messages[f"{scope}.{message['name']}"] = message
            self.index(f"{scope}.{message['name']}", message.get("nestedType", []))

    def compare_structure(self, type_name, shape_name):
        if (type_name, shape_name) in self.seen:
            return
        self.seen.add((type_name, shape_name))
        members = self.shapes[shape_name]["members"]
        fields = {field["jsonName"]: field for field in self.messages[type_name].get("field", [])
                  if not option(field, "berth_only")}
        self.absent |= {f"{shape_name}.{name}" for name in members if name not in fields}
        for name, field in fields.items():
            if name in members:
                self.compare_field(f"{shape_name}.{name}", field, members[name]["shape"])
            else:
                self.extra.add(f"{shape_name}.{name}")

    def compare_field(self, where, field, shape_name):
        shape = self.shapes[shape_name]
        entry = self.messages.get(field.get("typeName"), {})
        if entry.get("options", {}).get("mapEntry"):
            if self.expect(where, "map", shape):
                self.compare_value(where, entry["field"][1], shape["value"]["shape"])
        elif field["label"] != "LABEL_REPEATED":
            self.compare_value(where, field, shape_name)
        elif self.expect(where, "list", shape):
            self.compare_value(where, field, shape["member"]["shape"])

    def compare_value(self, where, field, shape_name):
        shape = self.shapes[shape_name]
        if field.get("typeName") == ".google.protobuf.Timestamp":
            self.expect(where, "timestamp", shape)
        elif field["type"] != "TYPE_MESSAGE":
            self.expect(where, SCALARS.get(field["type"], field["type"]), shape)
            choices = option(field, "choices")
            if choices and (refused := set(shape.get("enum", [])) - set(choices.split())):
                self.refused[where] = ", ".join(sorted(refused))
        elif self.expect(where, "structure", shape):
            self.compare_structure(field["typeName"], shape_name)

    def expect(self, where, kind, shape):
        # JSON has one kind of number with a fraction.
        matches = shape["type"].replace("float", "double") == kind
        if not matches:
            self.faults.add(f"{where} is a {kind}, and in AWS's model a {shape['type']}")
        return matches


def option(declaration, name):
    return declaration.get("options", {}).get(f"[berth.v1.{name}]")


def documented(page, heading):
    """{name: treatment} for each `name` in the first column of the table under `heading`."""
    section = (ROOT / page).read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    return {name: treatment.strip()
            for names, treatment in re.findall(r"^\| (`.*?) \|(.*?)\|", section, re.MULTILINE)
            for name in re.findall(r"`(.*?)`", names)}


def raw_call(url, request, headers, method="POST"):
    """The reply as it was sent, since an SDK drops the fields that it does not know."""
    sent = urllib.request.Request(url, json.dumps(request).encode(), headers, method=method)
    try:
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sent, timeout=30)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return json.load(reply)


def check_value(shapes, shape_name, value, where):
    shape = shapes[shape_name]
    assert type(value) in PYTHON_TYPES[shape["type"]], where
    assert value in shape.get("enum", [value]), where
    if shape["type"] == "structure":
        assert set(shape.get("required", [])) <= set(value) <= set(shape["members"]), where
        for name, member in value.items():
            check_value(shapes, shape["members"][name]["shape"], member, f"{where}.{name}")
    elif shape["type"] == "list":
        for item in value:
            check_value(shapes, shape["member"]["shape"], item, f"{where}[]")
    elif shape["type"] == "map":
        for item in value.values():
            check_value(shapes, shape["value"]["shape"], item, f"{where}{{}}")
