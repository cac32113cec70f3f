//! Messages for the operator's log. A client that asked for log messages gets them too.

use std::fmt::Display;

use crate::host::{Level, log};

/// Detail for the plugin's author.
pub fn debug(message: impl Display) {
    log(Level::Debug, &message.to_string());
}

/// An ordinary event.
pub fn info(message: impl Display) {
    log(Level::Info, &message.to_string());
}

/// Something may be wrong.
pub fn warn(message: impl Display) {
    log(Level::Warning, &message.to_string());
}

/// Something failed.
pub fn error(message: impl Display) {
    log(Level::Error, &message.to_string());
}
