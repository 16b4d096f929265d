//! Files of several statements.

/// The statements of `script`, which blank lines separate, each with the number of its first line.
/// A stretch of nothing but comments is not a statement.
///
/// ```
/// let found = windrow::statements("// Counts\n\nA | count\n\n\nB\n| take 1\n");
/// assert_eq!(found, [(3, "A | count".to_owned()), (6, "B\n| take 1".to_owned())]);
/// ```
pub fn statements(script: &str) -> Vec<(usize, String)> {
    let lines: Vec<(usize, &str)> = (1..).zip(script.lines()).collect();
    let is_comment =
        |line: &str| ["//", "--"].iter().any(|mark| line.trim_start().starts_with(mark));
    lines
        .split(|(_, line)| line.trim().is_empty())
        .filter(|lines| !lines.iter().all(|(_, line)| is_comment(line)))
        .map(|lines| {
            (lines[0].0, lines.iter().map(|(_, line)| *line).collect::<Vec<_>>().join("\n"))
        })
        .collect()
}
