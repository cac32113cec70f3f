//! Showing on a terminal that plugins are being compiled, which the first start takes some seconds for.

use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// The plugins that are being compiled, and their spinner. It draws nothing unless stderr is a terminal.
static COMPILING: Mutex<(Vec<String>, Option<ProgressBar>)> = Mutex::new((Vec::new(), None));

fn new_spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {wide_msg} {elapsed}").expect("it is a valid template");
    let spinner = ProgressBar::new_spinner().with_style(style);
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}

pub fn note_compiling(plugin: &str, is_compiling: bool) {
    let Ok(mut compiling) = COMPILING.lock() else { return };
    let (plugins, spinner) = &mut *compiling;
    plugins.retain(|name| name != plugin);
    if is_compiling {
        plugins.push(plugin.into());
    }
    if !plugins.is_empty() {
        let message = format!("Compiling {}, which is needed only once", plugins.join(", "));
        spinner.get_or_insert_with(new_spinner).set_message(message);
    } else if let Some(spinner) = spinner.take() {
        spinner.finish_and_clear();
    }
}

/// Runs `print` with the spinner out of the way.
pub fn aside(print: impl FnOnce()) {
    match COMPILING.lock().ok().and_then(|compiling| compiling.1.clone()) {
        Some(spinner) if !spinner.is_hidden() => spinner.suspend(print),
        _ => print(),
    }
}
