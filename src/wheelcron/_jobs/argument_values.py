"""The standard library's values that JSON lacks and a store holds, each as a tag and a text."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import partial
from pathlib import PosixPath, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from wheelcron._model.quoting import quoted


class ValueForm(NamedTuple):
    tag: str
    write: Callable[[Any], str]  # it raises ValueError for one that would not come back as it is
    read: Callable[[str], Any]


def _write_decimal(number: Decimal) -> str:
    if number.is_nan():
        raise ValueError(f"is {quoted(number)}")
    return str(number)


def _write_datetime(moment: datetime) -> str:
    zone = moment.tzinfo
    if isinstance(zone, ZoneInfo) and zone.key:
        return f"{moment.isoformat()}[{zone.key}]"
    text = moment.isoformat()
    if zone is not None and type(zone) is not timezone and datetime.fromisoformat(text) != moment:
        raise ValueError("is a datetime whose time zone cannot be stored")
    return text


def _read_datetime(text: str) -> datetime:
    stamp, _, zone = text.partition("[")
    moment = datetime.fromisoformat(stamp)
    if not zone:
        return moment
    first = moment.replace(tzinfo=ZoneInfo(zone[:-1]))
    second = first.replace(fold=1)
    return second if second.utcoffset() == moment.utcoffset() != first.utcoffset() else first


def _write_time(moment: time) -> str:
    zone = moment.tzinfo
    if isinstance(zone, ZoneInfo) and zone.key:
        return f"{moment.replace(tzinfo=None).isoformat()}[{zone.key}]"
    if zone is not None and moment.utcoffset() is None:
        raise ValueError("is a time whose time zone cannot be stored")
    return moment.isoformat()


def _read_time(text: str) -> time:
    stamp, _, zone = text.partition("[")
    moment = time.fromisoformat(stamp)
    return moment.replace(tzinfo=ZoneInfo(zone[:-1])) if zone else moment


def _converted(kind: type, text: str) -> Any:
    try:
        return msgspec.convert(text, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def _by_msgspec(tag: str, kind: type) -> ValueForm:
    return ValueForm(tag, msgspec.to_builtins, partial(_converted, kind))


VALUE_FORMS: dict[type, ValueForm] = {
    UUID: ValueForm("$uuid", str, UUID),
    Decimal: ValueForm("$decimal", _write_decimal, Decimal),
    date: ValueForm("$date", date.isoformat, date.fromisoformat),
    datetime: ValueForm("$datetime", _write_datetime, _read_datetime),
    time: ValueForm("$time", _write_time, _read_time),
    timedelta: _by_msgspec("$timedelta", timedelta),  # ISO 8601
    bytes: _by_msgspec("$bytes", bytes),  # base64
    bytearray: _by_msgspec("$bytearray", bytearray),
    PosixPath: ValueForm("$path", str, PosixPath),
    PurePosixPath: ValueForm("$posixpath", str, PurePosixPath),
    PureWindowsPath: ValueForm("$windowspath", str, PureWindowsPath),
}
