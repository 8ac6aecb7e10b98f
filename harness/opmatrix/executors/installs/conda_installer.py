"""A script that unpacks conda packages into the folder that is its argument.

Its standard input is a JSON list of pins: channel, subdir, name, version, build and sha256.
"""

import asyncio
import json
import os
import sys


def main() -> None:
    import rattler  # Only the script's own environment has it.

    records = []
    for pin in json.load(sys.stdin):
        package = rattler.PackageRecord(
            name=pin["name"],
            version=pin["version"],
            build=rattler.BuildString(pin["build"]),
            build_number=0,
            subdir=pin["subdir"],
            sha256=bytes.fromhex(pin["sha256"]),
        )
        channel = rattler.Channel(pin["channel"]).base_url
        file_name = f"{pin['name']}-{pin['version']}-{pin['build']}.conda"
        address = f"{channel}{pin['subdir']}/{file_name}"
        records.append(rattler.RepoDataRecord(package, file_name, address, channel))
    # Beside the folder, so that the downloads are deleted with the rest of the scratch files.
    downloads = f"{sys.argv[1]}.downloads"
    where = {"cache_dir": downloads, "platform": rattler.Platform("linux-64")}
    asyncio.run(rattler.install(records, sys.argv[1], show_progress=False, **where))
    os._exit(0)  # Its threads can abort the interpreter as that shuts down.


if __name__ == "__main__":
    main()
