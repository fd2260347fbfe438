//! Lays out tables and quantities for a terminal.

use crate::print;

/// Rows of cells, in aligned columns. The columns numbered in `left` are text, and the rest are figures.
pub fn table(rows: &[Vec<String>], left: &[usize]) -> String {
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(|cell| print::name(cell)).collect()).collect();
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            let padding = " ".repeat(width - cell.chars().count());
            if left.contains(&column) { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
        });
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn row(cells: &[&str]) -> Vec<String> {
    cells.iter().map(|&cell| cell.into()).collect()
}

/// Three figures and a prefix, such as `1.82 G` or `25.0 µ`, for a unit to follow.
pub fn metric(value: f64) -> String {
    let power = if value == 0.0 { 0 } else { ((value * 1.0005).log10() / 3.0).floor().clamp(-3.0, 4.0) as i32 };
    let scaled = value / 1000_f64.powi(power);
    let decimals = [99.95, 9.995].into_iter().filter(|&limit| scaled < limit && value != 0.0).count();
    format!("{scaled:.decimals$} {}", ["n", "µ", "m", "", "k", "M", "G", "T"][(power + 3) as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_keep_three_figures() {
        let texts = [0.0, 0.000_025, 0.999_99, 1.8241e9, 999_400.0].map(metric);
        assert_eq!(texts, ["0 ", "25.0 µ", "1.00 ", "1.82 G", "999 k"]);
    }

    #[test]
    fn a_cell_stays_on_its_line() {
        assert_eq!(table(&[row(&["a\nb", "1"]), row(&["µ", "100"])], &[0]), "a\\nb    1\nµ     100\n");
    }
}
