#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AdvisorError {
    #[error(transparent)]
    Windrow(windrow::Error),
    #[error("the query from line {line}: {cause}")]
    Query { line: usize, cause: Box<windrow::Error> },
    #[error(
        "there are no queries that read {0}; put some in a file, with blank lines between, and give it to --queries"
    )]
    NoQueries(String),
    #[error("{0} has no rows; load some first")]
    NoRows(String),
    #[error(
        "`{query}` gives another answer {layout}; unless it depends on the time or on chance, please report this bug"
    )]
    AnswersDiffer { query: String, layout: String },
    #[error("cannot draw a chart: {0}")]
    Chart(String),
}

impl<E: Into<windrow::Error>> From<E> for AdvisorError {
    fn from(error: E) -> Self {
        Self::Windrow(error.into())
    }
}
