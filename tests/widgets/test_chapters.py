"""The chapters as they are shipped, opened in JupyterLab."""

import nbformat

from tinygrad_edu.course.copies import shipped_chapters


def test_each_opens_with_its_pictures_and_no_complaint(lab, browser):
    notebook = lab.open(browser, ["pass"])
    page = notebook.page
    for path in shipped_chapters():
        outputs = [output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", ())]
        pictures = sum(any(kind.startswith("image/") for kind in output.get("data", ())) for output in outputs)
        page.evaluate(
            """async path => {
                const options = {path, kernelPreference: {shouldStart: false, canStart: false}};
                window.chapter = await jupyterapp.commands.execute("docmanager:open", options);
            }""",
            path.name,
        )
        drawn = "[...chapter.node.querySelectorAll('.jp-OutputArea img')].filter(image => image.naturalWidth).length"
        page.wait_for_function(f"{drawn} >= {pictures}")
        page.evaluate("chapter.dispose()")
        assert not page.complaints, path.name
    notebook.close()
