//! A progress bar and notes on standard error. The bar shows only on a terminal.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use windrow::Progress;

use crate::output::printable;

pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {elapsed}");
        let bar = ProgressBar::hidden().with_finish(ProgressFinish::AndClear);
        Self(bar.with_style(style.expect("the template is valid")))
    }

    /// Makes room for a result.
    pub fn clear(&self) {
        self.0.finish_and_clear();
        self.0.set_draw_target(ProgressDrawTarget::hidden());
    }
}

impl Progress for Bar {
    fn start(&self, task: &str, steps: u64) {
        self.clear();
        self.0.reset();
        self.0.set_length(steps);
        self.0.set_message(task.to_owned());
        self.0.set_draw_target(ProgressDrawTarget::stderr());
    }

    fn advance(&self, steps: u64) {
        self.0.inc(steps);
    }

    fn note(&self, text: &str) {
        let _ = self.0.suspend(|| writeln!(io::stderr(), "{}", printable(text, true)));
    }
}
