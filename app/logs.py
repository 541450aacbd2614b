import logging


def configure() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for package in ("app", "worker"):
        logging.getLogger(package).setLevel(logging.INFO)
