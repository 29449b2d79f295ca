import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from nnconv.cli import common
from nnconv.converter.errors import printable
from nnconv.validators.options import parse_pairs

if TYPE_CHECKING:
    from nnconv.api.inventory import DeviceStatus


def command(
    device: Annotated[
        list[str] | None, Option(metavar="D", help="Try only this device. Repeatable.")
    ] = None,
    platform: common.Platform = None,
    option: common.Options = None,
    as_json: common.AsJson = False,
    plugin: common.PluginFiles = None,
    verbose: common.Verbose = False,
) -> None:
    """List the devices, test those that are present, and say why the rest are not."""
    from nnconv.api.inventory import devices

    options = parse_pairs("--option", option)
    found = devices(plugin or (), names=device or (), platform=platform, options=options)
    if as_json:
        content = {"format": "nnconv-devices", "version": 1, "devices": [*map(asdict, found)]}
        print(json.dumps(content, indent=2))
    else:
        names = [f"{x.name} ({x.alias})" if x.alias else x.name for x in found]
        width = max(map(len, names))
        for name, status in zip(names, found, strict=True):
            first, *rest = map(printable, _details(status))
            print(f"{name:{width}}  {status.status:12}  {first}")
            for line in rest:
                print(f"{'':{width + 16}}{line}")
    if any(status.status == "broken" for status in found):
        raise Exit(1)


def _details(device: DeviceStatus) -> list[str]:
    lines = []
    if info := device.info:
        what = "simulation" if info.kind == "simulation" else info.hardware
        what += " (emulator)" * (info.kind == "emulator")
        tested = "; identity round trip exact" if device.status == "ready" else ""
        lines.append(f"{what}; {info.runtime}; {info.precision}{tested}")
    if device.message:
        lines += device.message.removeprefix(f"{device.name} is not available: ").splitlines()
    return lines
