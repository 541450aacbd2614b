"""The requests that the OpenAPI page shows, for tests that go through every route."""

from dataclasses import dataclass, replace

from app import examples


@dataclass(frozen=True)
class Example:
    method: str
    path: str
    parameters: dict
    headers: dict
    body: object = None

    @property
    def lacks_id(self):
        """It takes one from an earlier reply."""
        return "{id}" in self.path and not self.parameters

    def send(self, client, **headers):
        body = {"content" if isinstance(self.body, str) else "json": self.body}
        return client.request(self.method, self.path.format(**self.parameters), headers=self.headers | headers, **body)


def examples_of(service):
    """At least one for every route but `/signin`, whose token is a secret that no page can hold."""
    for path, operations in service.get("/openapi.json").json()["paths"].items():
        if path == "/signin":
            continue
        for method, operation in operations.items():
            filled, bodies = {"path": {}, "header": {}}, [None]
            for parameter in operation.get("parameters", []):
                if "examples" in parameter:
                    filled[parameter["in"]][parameter["name"]] = next(iter(parameter["examples"].values()))["value"]
            if "requestBody" in operation:
                filled["header"]["Content-Type"], body = next(iter(operation["requestBody"]["content"].items()))
                bodies = [example["value"] for example in body["examples"].values()]
            for body in bodies:
                yield Example(method, path, filled["path"], filled["header"], body)


def places_of_ids(value, field=None):
    """For each example id in a body: its resource, the id, and a function that gives the body with another there."""
    if isinstance(value, str) and value.startswith(examples.ID):
        yield "models" if field in ("model", "models", "start_from") else "datasets", value, lambda id: id
    elif isinstance(value, dict | list):
        for at, inner in value.items() if isinstance(value, dict) else enumerate(value):
            for resource, old, put in places_of_ids(inner, at if isinstance(at, str) else field):

                def with_id(id, at=at, put=put):
                    changed = value.copy()
                    changed[at] = put(id)
                    return changed

                yield resource, old, with_id


def variants(example):
    """For each id in a request: which example it names, and a function that gives the request with another there."""
    if "{id}" in example.path:
        resource = example.path.split("/")[2]
        old = None if resource == "jobs" else example.parameters.get("id", examples.ID)
        yield (resource, old), lambda id: replace(example, parameters=example.parameters | {"id": id})
    for resource, old, put in places_of_ids(example.body):
        yield (resource, old), lambda id, put=put: replace(example, body=put(id))
