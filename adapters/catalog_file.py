from pathlib import Path

import yaml

from domain.catalog import Catalog
from domain.errors import Refused, one_line


def read_catalog(path: Path) -> Catalog:
    try:
        return Catalog.parse(yaml.safe_load(path.read_bytes()))
    except (OSError, yaml.YAMLError, Refused) as error:
        raise Refused(f"catalog {path}: {one_line(str(error), 600)}") from error
