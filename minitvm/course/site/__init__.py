"""The course as a static site, whose controls and quizzes work without a kernel.

`build.py` has the whole story. Each notebook is run (`running.py`) in a kernel where a view shows
itself as data (`capture.py`), with its positions drawn beforehand (`positions.py`). Its cells then
become a page (`pages.py`, `prose.py`), on which `static/site.js` swaps those pictures.

Exercises run in the reader's browser. `downloads.py` fetches Python and an editor, and `bundle.py`
adds minitvm. On a page, `static/exercises.js` sends an answer to `static/worker.js`, where
`checking.py` runs what it needs of the cells above (`slicing.py`), and calls the lesson's check.
"""
