"""Prints the server's schema, from which the page's types are generated."""

import json
from pathlib import Path

from geosam3d.app.server import create_app
from geosam3d.app.settings import Settings

if __name__ == "__main__":
    print(json.dumps(create_app(Settings(library=Path())).openapi()))
