"""Run in the folder that is to hold the exports, beside `page.py`, which has the code of docs/export.md."""

import runpy
import unittest

runpy.run_module("models")
runpy.run_path("page.py")
unittest.main(None, argv=["export", "safety", "normalisers"], exit=False)
