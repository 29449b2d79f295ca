"""Starts a headless browser with a fresh profile, which reaches only one loopback server."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

_LOG_LINES_SHOWN = 3
_CHROMIUM_FLAGS = (
    "--headless",
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-extensions",
    "--password-store=basic",
    "--use-mock-keychain",
    # Every address but the server's fails to resolve, numeric ones too.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--disable-features=MediaRouter,OptimizationHints,OptimizationGuideOnDeviceModel,"
    "SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
    # Optimised in the background, a kernel would still be slow in the first timed runs.
    "--js-flags=--wasm-sync-tier-up",
    # A page that nobody sees would get less of the processor.
    "--disable-renderer-backgrounding",
    "--disable-background-timer-throttling",
)
_WEBNN = "--enable-features=WebMachineLearningNeuralNetwork"
# On Linux, a browser with no display reaches the GPU only through Vulkan.
_VULKAN = (f"{_WEBNN},Vulkan", "--use-angle=vulkan", "--disable-vulkan-surface")
_CHROMIUM_GPU_FLAGS = {
    None: ("--disable-gpu",),
    "hardware": (
        "--enable-unsafe-webgpu",
        "--enable-gpu",
        *(_VULKAN if sys.platform == "linux" else [_WEBNN]),
    ),
    "software": ("--enable-unsafe-webgpu", _WEBNN),
}

type Gpu = Literal["hardware", "software"] | None
"""Chromium, once asked for a GPU that is not there, does not offer its software adapter."""


class Browser:
    """It ends when it is closed, or when this process does, however that happens."""

    def __init__(self, program: Path, url: str, *, gpu: Gpu) -> None:
        profile = Path(tempfile.mkdtemp(prefix="nnconv-browser-"))
        prepare = _firefox if "firefox" in program.name.lower() else _chromium
        command = [str(program), *prepare(profile, url, gpu), url]
        # What a browser keeps outside its profile goes there too. The temporary folder is relative
        # because Chromium makes a socket in it, whose path has to be short.
        folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), str(profile))
        private = folders | {"TMPDIR": "."} if sys.platform == "linux" else {}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("keeper.py"), profile, *command],
            env=os.environ | private | {"MOZ_CRASHREPORTER_DISABLE": "1"},
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )

    def has_ended(self) -> bool:
        return self._keeper.poll() is not None

    def last_output(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return "\n".join(lines[-_LOG_LINES_SHOWN:])

    def close(self) -> None:
        self._keeper.communicate()
        self._log.close()


def _chromium(profile: Path, url: str, gpu: Gpu) -> list[str]:
    flags = [*_CHROMIUM_FLAGS, *_CHROMIUM_GPU_FLAGS[gpu]]
    if sys.platform == "linux" and os.geteuid() == 0:
        flags.append("--no-sandbox")  # without which it refuses to start as root
    return [*flags, f"--user-data-dir={profile}"]


def _firefox(profile: Path, url: str, gpu: Gpu) -> list[str]:
    server = urlsplit(url)
    preferences = {
        # Every other address is sent to the server as a proxy, which refuses it.
        "network.proxy.type": 1,
        **{f"network.proxy.{scheme}": server.hostname for scheme in ("http", "ssl")},
        **{f"network.proxy.{scheme}_port": server.port for scheme in ("http", "ssl")},
        "network.proxy.allow_bypass": False,
        "network.proxy.failover_direct": False,
        "network.dns.disabled": True,
        "network.trr.mode": 5,
        "network.captive-portal-service.enabled": False,
        "network.connectivity-service.enabled": False,
        "app.update.auto": False,
        "browser.aboutwelcome.enabled": False,
        "browser.shell.checkDefaultBrowser": False,
        "browser.startup.homepage_override.mstone": "ignore",
        "datareporting.policy.dataSubmissionEnabled": False,
        "dom.max_script_run_time": 0,
        "privacy.reduceTimerPrecision": False,
        "dom.webgpu.enabled": gpu is not None,
        "gfx.webgpu.ignore-blocklist": gpu is not None,
    }
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    return ["--headless", "--no-remote", "--profile", str(profile)]
