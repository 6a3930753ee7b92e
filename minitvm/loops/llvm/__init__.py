"""From loops that have been through the passes to machine code.

`renderer.py` writes LLVM's text, with `instructions.py` and `memory.py` for the spelling.
`machine_code.py` hands that text to LLVM, and calls what comes back.
"""
