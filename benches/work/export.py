"""What exporting traces adds to a call."""

import subprocess
import sys
from collections.abc import Iterator
from typing import IO, cast

import sink
from lab import Lab, expect
from product import Product, product_home
from report import Row, at_most
from timing import race


def with_export(lab: Lab) -> Iterator[Row]:
    argv = [sys.executable, sink.__file__]
    receiver = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    lab.enter_context(receiver)
    port = int(cast(IO[bytes], receiver.stdout).readline())
    home = product_home(lab)
    home.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{port}"
    traced, plain = Product(lab, home), Product(lab)
    greetings = traced.last_id
    contenders = {"exporting": traced.exec_hi, "not exporting": plain.exec_hi}
    on, off = race(contenders, lab.size(2000, 30))
    traced.close()
    expect(
        "calls that reached the sink", int(receiver.communicate()[0]), traced.last_id - greetings
    )
    yield at_most("`exec_once` of `echo hi`, OTLP over HTTP", on, off, 1.1)
