"""Tables as the bytes of workbooks and Parquet files. The first row is the header."""

import io
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

XLS = Path(__file__).with_name("tickets.xls")  # test_records.ROWS under a title, written by xlwt
_OFFICE = "urn:oasis:names:tc:opendocument:xmlns"


def xlsx(*, hidden=(), **sheets):
    import openpyxl

    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def raw_xlsx(rows, shared=""):
    """The header "a" over rows of XML, for sheets that openpyxl would take minutes to write."""
    with zipfile.ZipFile(io.BytesIO(xlsx(Sheet=[]))) as empty:
        parts = {name: empty.read(name) for name in empty.namelist()}
    header = '<row><c t="inlineStr"><is><t>a</t></is></c></row>'
    parts["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{header}{''.join(rows)}</sheetData></worksheet>"
    parts["xl/sharedStrings.xml"] = f"<sst><si><t>{shared}</t></si></sst>"
    return _zipped(parts)


def ods(rows):
    def cell(value):
        lines = "".join(f"<text:p>{escape(line)}</text:p>" for line in str(value or "").split("\n"))
        return f'<table:table-cell office:value-type="string">{lines}</table:table-cell>'

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    # LibreOffice pads a sheet to its full size.
    body += (
        '<table:table-row table:number-rows-repeated="1048000">'
        '<table:table-cell table:number-columns-repeated="1024"/></table:table-row>'
    )
    spaces = " ".join(f'xmlns:{name}="{_OFFICE}:{name}:1.0"' for name in ("office", "table", "text"))
    return _zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": f'<manifest:manifest xmlns:manifest="{_OFFICE}:manifest:1.0"/>',
            "content.xml": f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Sheet1">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        }
    )


def parquet(rows, metadata=None):
    import pyarrow
    import pyarrow.parquet

    out = io.BytesIO()
    columns = {name: [row[position] for row in rows[1:]] for position, name in enumerate(rows[0])}
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), out)
    return out.getvalue()


def _zipped(parts):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return out.getvalue()
