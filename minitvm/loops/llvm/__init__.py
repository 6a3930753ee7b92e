"""From loops that have been through the passes to machine code.

`renderer.py` writes LLVM's text, with `instructions.py` and `memory.py` for the spelling.
`loading.py` hands that text to LLVM, `launch.py` calls what comes back, and `machine_code.py` joins
the three.
"""
