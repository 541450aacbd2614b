import re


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
            request = {}
            if "requestBody" in operation:
                media_type, body = next(iter(operation["requestBody"]["content"].items()))
                filled["header"]["Content-Type"] = media_type
                request["json" if media_type == "application/json" else "content"] = first_example(body)
            if "{id}" in path and not filled["path"]:
                # These take an id from an earlier reply.
                assert method == "delete" or path.startswith("/v1/jobs")
                continue
            reply = service.request(method, path.format(**filled["path"]), headers=filled["header"], **request)
            assert reply.status_code in (200, 201), (path, reply.text)
            assert reply.json().get("status") != "failed", reply.text
            ran.append(path)
    assert {"/v1/datasets", "/v1/fit", "/v1/models", "/v1/models/{id}/vpc"} <= set(ran)
