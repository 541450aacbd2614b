import re

from latentia.families.options import VERB_OPTIONS


def first_example(holder):
    return next(iter(holder["examples"].values()))["value"]


def test_the_page_loads_nothing_from_elsewhere(service):
    links = re.findall(r'(?:src|href)="([^"]+)"', service.get("/docs").text)
    assert len(links) >= 2
    for link in links:
        assert re.match("/[^/]", link)
        assert service.get(link).status_code == 200


def test_every_example_runs_as_it_stands(service):
    ran = []
    for path, operations in service.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            filled = {"path": {}, "header": {}}
            for parameter in operation.get("parameters", []):
                if "examples" in parameter:
                    filled[parameter["in"]][parameter["name"]] = first_example(parameter)
            requests = [{}]
            if "requestBody" in operation:
                media_type, body = next(iter(operation["requestBody"]["content"].items()))
                filled["header"]["Content-Type"] = media_type
                argument = "json" if media_type == "application/json" else "content"
                requests = [{argument: example["value"]} for example in body["examples"].values()]
            if "{id}" in path and not filled["path"]:
                # These take an id from an earlier reply.
                assert method == "delete" or path.startswith("/v1/jobs")
                continue
            for request in requests:
                reply = service.request(method, path.format(**filled["path"]), headers=filled["header"], **request)
                assert reply.is_success, (path, reply.text)
                if "attempt" in reply.json():
                    assert service.finish(reply.json())["status"] == "succeeded", (path, service.job(reply.json()))
            ran.append(path.rpartition("/")[2])
    assert {"datasets", "join", "fit", "models", "compare", "assess", "bootstrap", "library", *VERB_OPTIONS} <= set(ran)
