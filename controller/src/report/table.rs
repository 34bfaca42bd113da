//! Tables for the terminal, in kubectl's style: no borders, and two spaces between columns.

pub use comfy_table::CellAlignment as Align;
use comfy_table::{ColumnConstraint, Table, presets};

/// One line for each row. A column whose cells are all empty is left out.
pub fn lines<const N: usize>(rows: &[[String; N]], first_column: Align) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.add_rows(rows.iter().map(|row| row.each_ref().map(|cell| cell.replace(char::is_control, " "))));
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if at == 0 { first_column } else { Align::Left });
        if rows.iter().all(|row| row[at].is_empty()) {
            column.set_constraint(ColumnConstraint::Hidden);
        }
    }
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_one_line_and_an_empty_column_takes_no_room() {
        let rows = [["TIME", "", "NODE", "EVENT"], ["1m", "", "", "two\nlines"], ["…", "", "node-1", ""]];
        let rows = rows.map(|row| row.map(String::from));
        assert_eq!(lines(&rows, Align::Right), ["TIME  NODE    EVENT", "  1m          two lines", "   …  node-1"]);
        assert_eq!(lines(&rows, Align::Left)[1], "1m            two lines");
    }
}
