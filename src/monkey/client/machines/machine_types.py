"""A cloud's machine types, as a table to choose from."""

from monkey.common.tables import table
from monkey.common.units import format_money, format_size
from monkey.spec.views.machines import MachineTypeView

_CPUS_SHOWN = (2, 4, 8, 16, 32)


def shortlist(types: list[MachineTypeView]) -> list[MachineTypeView]:
    """The cheapest of a few sizes with enough memory for most work, and the cheapest with each model of GPU."""
    first: dict[object, MachineTypeView] = {}
    for each in types:
        roomy = each["memory"] >= each["cpus"] * (3.5 * 2**30)
        if not each["arm"] and (each["gpus"] or (roomy and each["cpus"] in _CPUS_SHOWN)):
            first.setdefault(each["gpu_name"] or each["cpus"], each)
    return sorted(first.values(), key=lambda each: bool(each["gpus"])) or types[: len(_CPUS_SHOWN)]


def lines(types: list[MachineTypeView]) -> list[str]:
    shown = table(["TYPE", "CPUS", "MEMORY", "GPUS", "SPOT/H", "ON DEMAND/H"], list(map(_row, types)))
    if dates := [each["priced_on"] for each in types if each.get("priced_on")]:
        shown.append(f"Today's prices could not all be read, so some are estimates from {min(dates)}.")
    return shown


def _row(each: MachineTypeView) -> list[object]:
    cpus = f"{each['cpus']:g}{' (Arm)' if each['arm'] else ''}"
    gpus = f"{each['gpus']} x {each['gpu_name']}" if each["gpus"] else None
    prices = [price and format_money(price) for price in (each["spot_price"], each["on_demand_price"])]
    return [each["machine_type"], cpus, format_size(each["memory"]), gpus, *prices]
