"""`urine-lab paper`: from studies to the files of a manuscript."""

from collections.abc import Callable, Sequence
from pathlib import Path

from urine_lab.core.errors import counted, some
from urine_lab.core.outputs import PHOTO_FOLDER_NOTE, PaperOutput
from urine_lab.core.storage import write_text
from urine_lab.core.terminal import say
from urine_lab.paper import methods_analysis, methods_data, methods_design, methods_models, methods_training
from urine_lab.paper.claim import checklist
from urine_lab.paper.document import Block, Document, Heading
from urine_lab.paper.figure_files import print_style
from urine_lab.paper.latex import write_latex
from urine_lab.paper.markdown import as_markdown
from urine_lab.paper.names import listed
from urine_lab.paper.reproductions import exclude_one_and_only_one, reproductions
from urine_lab.paper.results import results
from urine_lab.paper.section import Section
from urine_lab.paper.studies import cautions_of, open_studies
from urine_lab.paper.word import write_word

_METHODS: dict[str, Callable[[Section], list[Block]]] = {
    "Data": methods_data.data,
    "Partitions": methods_data.splits,
    "Model and training": methods_models.models,
    "Augmentation": methods_training.augmentation,
    "Design and model selection": methods_design.design,
    "Metrics and statistics": methods_analysis.statistics,
    "Software and hardware": methods_analysis.software,
}


def write_paper(folders: Sequence[Path], out: Path) -> None:
    output, studies = PaperOutput(out, "paper"), open_studies(folders)
    with output.writing() as scratch, print_style():
        document = Document(listed(dict.fromkeys(own.report.study.name for own in studies)), scratch)
        sections = [Section(document, *own, number, len(studies) == 1) for number, own in enumerate(studies, 1)]
        document.cautions = cautions_of(studies)
        document.methods = _methods(sections)
        document.name_the_studies_of_tables(len(sections))
        document.number_by_first_mention()
        # Before the results add their own tables and references
        methods = [*document.opening(), *document.methods, Heading("Tables", 1), *document.tables]
        write_text(
            scratch / "methods.md", as_markdown(document, [*methods, Heading("References", 1), *document.references()])
        )

        document.results = _results(sections)
        settings = listed(dict.fromkeys(map(methods_analysis.settings_table, sections)))
        claim = document.add_table(table := checklist(document, sections))
        document.results += [
            Heading("Supplement", 1),
            f"All settings are in {settings}, and the reporting checklist is {claim}.",
        ]
        document.number_by_first_mention()
        write_text(scratch / "claim.md", as_markdown(document, [table]))
        letters = write_latex(document)
        write_word(document)
        # So that a study of a folder that holds the paper never takes its figures for data
        write_text(scratch / "figures" / PHOTO_FOLDER_NOTE, "Figures written by `urine-lab paper`.\n")

    for caution in document.cautions:
        say(caution, "yellow")
    if letters:
        say(
            f"pdfLaTeX cannot print the letters {some(letters, 10)}, and shows their code points instead. Compile "
            "paper.tex with XeLaTeX and a font that has them, and check them in the figures.",
            "yellow",
        )
    gaps = sum(block.count("[Authors: ") for block in document.blocks() if isinstance(block, str))
    say(
        f"Wrote {out}: methods.md, paper.docx and paper.tex, with {counted(len(document.tables), 'table')} and "
        f"{counted(len(document.figures), 'figure')}.\nThe text has {counted(gaps, 'gap')} for you to fill, marked "
        "[Authors: ...]. claim.md lists what else to report."
    )


def _methods(sections: list[Section]) -> list[Block]:
    """What several studies have in common is said once."""
    blocks: list[Block] = [Heading("Methods", 1)]
    for title, describe in _METHODS.items():
        blocks.append(Heading(title, 2))
        texts = [describe(section) for section in sections]
        for text in (own for number, own in enumerate(texts) if own not in texts[:number]):
            names = [section.name for section, own in zip(sections, texts, strict=True) if own == text]
            blocks += [Heading(listed(names), 3), *text] if len(names) < len(sections) else text
    return blocks


def _results(sections: list[Section]) -> list[Block]:
    blocks: list[Block] = [Heading("Results", 1)]
    for section in sections:
        blocks += [] if section.alone else [Heading(section.name, 2)]
        blocks += filter(None, [*results(section), reproductions(section)])
    return [*blocks, *exclude_one_and_only_one(sections)]
