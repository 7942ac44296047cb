"""Installs conda-forge packages without conda: conda_install.py PREFIX SPEC..."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def install_specs(prefix: str, specs: list[str]) -> None:
    packages = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(packages, target_prefix=prefix, show_progress=False)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    asyncio.run(install_specs(sys.argv[1], sys.argv[2:]))
    os._exit(0)  # rattler's threads can crash an orderly exit
