"""Puts a real lab machine behind each instance."""

from collections.abc import Callable

from tests.lab.gcp.instances import Vm
from tests.lab.instances import Fleet


class Hosts:
    def __init__(self, fleet: Fleet, on_off: Callable[[Vm], None]) -> None:
        self._fleet, self._on_off = fleet, on_off

    def start(self, vm: Vm) -> None:
        vm.host = self._fleet.launch(vm.name, vm.startup_script, every_boot=True, on_off=lambda: self._on_off(vm))
        vm.address = vm.host.address

    def stop(self, vm: Vm, *, gently: bool) -> None:
        if vm.host:
            vm.host.end(gently=gently)


class NoHosts:
    """For tests of the API alone."""

    def start(self, vm: Vm) -> None:
        vm.address = "10.79.0.254"  # in the box, and no one's

    def stop(self, vm: Vm, *, gently: bool) -> None:
        pass
