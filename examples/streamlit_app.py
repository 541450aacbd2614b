"""Browse the models of a running service.

    LATENTIA_API_KEY=... streamlit run examples/streamlit_app.py --server.address 127.0.0.1

It only reads, so give it a read-only key. Whoever can open the page sees that key's workspace.
"""

import json
import os

import requests
import streamlit as st

URL = os.environ.get("LATENTIA_URL", "http://127.0.0.1:8000")


def get(path: str) -> requests.Response:
    headers = {"Authorization": f"Bearer {os.environ['LATENTIA_API_KEY']}"}
    reply = requests.get(f"{URL}/v1/{path}", headers=headers, timeout=300)
    if not reply.ok:
        st.error("The service refused the request.")
        st.text(reply.json()["detail"])
        st.stop()
    return reply


def show_warnings(warnings: list[str]) -> None:
    # As plain text: they quote names from the data, which st.warning would read as Markdown.
    for warning in warnings:
        st.text(f"Warning: {warning}")


def choose(label: str, path: str) -> str | None:
    titles = {item["name"]: item["title"] for item in get(path).json()["items"]}
    return st.selectbox(label, titles, format_func=titles.get, key=label)


st.title("Latentia")
# Streamlit listens on every interface by default, and asks its visitors for no key.
if not st.get_option("server.address"):
    st.error("Say who may see the data: start Streamlit with `--server.address 127.0.0.1` for this machine alone.")
    st.stop()

models = {model["id"]: model for model in get("models").json()["items"]}
if not models:
    st.info("This workspace has no models yet. Fit one, and reload.")
    st.stop()

model = st.selectbox("Model", models, format_func=lambda id: f"{models[id]['family']} {id}", key="Model")
show_warnings(get(f"models/{model}").json()["summary"].get("warnings", []))

if table := choose("Table", f"models/{model}/tables"):
    result = get(f"models/{model}/tables/{table}.json").json()
    show_warnings(result.get("warnings", []))
    st.dataframe(result["rows"])

if chart := choose("Chart", f"models/{model}/charts"):
    reply = get(f"models/{model}/charts/{chart}.json")
    show_warnings(json.loads(reply.headers.get("Latentia-Warnings", "[]")))
    st.vega_lite_chart(spec=reply.json())
