//! Columns, aligned as kubectl aligns them.

use unicode_width::UnicodeWidthStr;

use super::{Tone, escape};

const GAP: usize = 3;

/// The text and colour of one place in a table.
pub struct Cell {
    text: String,
    tone: Tone,
}

impl Tone {
    pub fn cell(self, text: impl AsRef<str>) -> Cell {
        Cell { text: escape::terminal(text.as_ref()).into_owned(), tone: self }
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Tone::Plain.cell(text)
    }
}

/// Rows of text, printed in aligned columns.
///
/// `tabwriter` forgets its widths at each flush, and `status --watch` prints a row at a time.
#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<Cell>>,
    /// Kept between renderings, so that rows which come later line up with the earlier.
    widths: Vec<usize>,
    hidden: Vec<usize>,
    indent: usize,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        let mut table = Self::default();
        table.row(headings.iter().map(|heading| Tone::Strong.cell(heading)));
        table
    }

    pub fn without_headings(self) -> Self {
        Self { rows: Vec::new(), ..self }
    }

    pub fn indented(self) -> Self {
        Self { indent: 2, ..self }
    }

    pub fn at_least(self, widths: &[usize]) -> Self {
        Self { widths: widths.into(), ..self }
    }

    /// Leaves out the column under this heading unless `is_shown`.
    pub fn showing(mut self, heading: &str, is_shown: bool) -> Self {
        let column = self.rows[0].iter().position(|cell| cell.text == heading);
        if !is_shown {
            self.hidden.extend(column);
        }
        self
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// The rows added since the last call.
    pub fn render(&mut self) -> String {
        for row in &self.rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.text.width().max(*width);
            }
        }
        let mut text = String::new();
        for row in self.rows.drain(..) {
            let mut padding = self.indent;
            for (column, cell) in row.iter().enumerate().filter(|(n, _)| !self.hidden.contains(n)) {
                if !cell.text.is_empty() {
                    text += &" ".repeat(std::mem::take(&mut padding));
                    text += &cell.tone.paint(&cell.text);
                }
                padding += self.widths[column] - cell.text.width() + GAP;
            }
            text.push('\n');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_by_width_on_screen_and_lines_end_with_no_spaces() {
        let mut table = Table::default();
        table.row(["設定", "", "x"].map(Cell::from));
        table.row(["a\t", "b", ""].map(Cell::from));
        assert_eq!(table.render(), "設定       x\na\\t    b\n");
    }
}
