"""Converts models with the forms in the tuning file, which `--tune` first measures."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from nnconv.converter.files import check_writable
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.pipeline import Conversion, convert_graph
from nnconv.converter.settings import Settings
from nnconv.converter.source import Model
from nnconv.converter.target import Target
from nnconv.plugins.backend import Device
from nnconv.validators.tuning.file import add_choices, read_choices, tuning_path


def was_tuned(conversion: Conversion) -> bool:
    """Whether the tuning file made the model differ from the default one."""
    return any(form != forms[0] for form, forms in conversion.choices.values())


class Tuner:
    """Takes the place of `convert_graph` for one target. Only `--tune` opens the device."""

    def __init__(self, target: Target, settings: Settings, device: Callable[[], Device]) -> None:
        self.target = target
        self._settings = settings
        self._device = cache(device)
        self._path = tuning_path()
        self._choices = read_choices(self._path).get(target.name, {}) if settings.optimize else {}
        if settings.tune and settings.optimize and not self._path.exists():
            check_writable(self._path)

    @property
    def files(self) -> list[Path]:
        """What the conversions so far depend on, besides their sources."""
        return [self._path] if self._settings.optimize and self._path.exists() else []

    def convert(
        self,
        model: Model,
        inputs: Callable[[], Mapping[str, Array]] = dict,
        variant: Target | None = None,
    ) -> Conversion:
        """`inputs` gives the data to measure with. What it leaves out is seeded.

        `variant` is the target with other fitting passes, to convert with once it is tuned.
        """
        if self._settings.tune and self._settings.optimize:
            from nnconv.validators.tuning.search import Search

            search = Search(model, self.target, self._settings, self._device, inputs)
            if measured := search.run(self._choices):
                add_choices(self._path, self.target.name, measured)
                self._choices |= measured
        tuned = {site: choice.form for site, choice in self._choices.items()}
        conversion = convert_graph(model, variant or self.target, self._settings, tuned=tuned)
        used = sum(tuned.get(site) == form for site, (form, _) in conversion.choices.items())
        if used:
            note = f"{self._path} gave the form at {used} of {len(conversion.choices)} sites"
        elif self._settings.tune and not conversion.choices:
            note = "--tune found nothing in this model that can be written in another way"
        else:
            return conversion
        return replace(conversion, notes=[*conversion.notes, note])
