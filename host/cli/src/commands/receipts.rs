mod list;
mod show;

use std::io::{BufWriter, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use jiff::Timestamp;
use toolyard::journal::{self, Report};
use toolyard::{Home, Storage};

use crate::print::{count, inert, say};
use crate::time::parse_time;

#[derive(clap::Subcommand)]
#[command(
    after_help = "A TIME is 2027-01-31, 2027-01-31T09:00:00+01:00, now, today, yesterday, or an age such as 90d. Today and yesterday start at your midnight; any other time without an offset is UTC."
)]
pub enum Command {
    /// List entries, oldest first
    List(list::Args),
    /// Show one call in full, with what was recorded of it
    Show(show::Args),
    /// Check the journal, an export or a proof; exits 1 on any damage
    Verify(Verify),
    /// Print a proof of one call that anyone can check offline
    Prove {
        /// The request_id on its receipt
        id: String,
        /// Include its recorded arguments and result
        #[arg(long)]
        with_recorded: bool,
    },
    /// Print the public key and the signed heads, to keep elsewhere
    Checkpoint,
    /// Print a span of the journal that verifies by itself
    Export {
        #[command(flatten)]
        period: Period,
        /// Include the recorded arguments and results
        #[arg(long)]
        with_recorded: bool,
    },
    /// Erase recorded arguments and results; the entries stay, and still verify
    #[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
    Erase {
        /// Those that were recorded before this
        #[arg(long, value_name = "TIME", value_parser = parse_time, group = "which")]
        before: Option<Timestamp>,
        /// Those of this user id
        #[arg(long, value_name = "ID", group = "which")]
        caller: Option<String>,
    },
    /// Record that you know of the damage that verify finds, so that the journal can be used again
    Acknowledge {
        /// What happened; verify shows it from now on
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Delete old entries; the rest still verifies
    Prune {
        /// Delete what was sealed before this
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        before: Timestamp,
    },
}

#[derive(clap::Args)]
pub struct Period {
    /// From this time on: a date, an RFC 3339 time, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
}

#[derive(clap::Args)]
pub struct Verify {
    /// Also check that the journal still holds all that this checkpoint saw
    #[arg(long, value_name = "FILE", group = "subject")]
    checkpoint: Option<PathBuf>,
    /// Check this export instead of the home's journal
    #[arg(long, value_name = "FILE", group = "subject")]
    export: Option<PathBuf>,
    /// Check this proof instead of the home's journal
    #[arg(long, value_name = "FILE", group = "subject")]
    proof: Option<PathBuf>,
    /// The key that must have signed it, in hex
    #[arg(long, value_name = "HEX")]
    public_key: Option<String>,
}

impl Command {
    pub async fn run(self, home: &Home) -> Result<ExitCode> {
        // The journal is opened only where it is needed, since a proof or an export is checked without any home.
        let journal = || Storage::open(home).map(|storage| storage.journal());
        match self {
            Self::Verify(verify) => return print_report(&verify.run(home).await?),
            Self::List(list) => list.run(&journal()?).await?,
            Self::Show(show) => return show.run(&journal()?).await,
            Self::Prove { id, with_recorded } => {
                let journal = journal()?.with_recorded(with_recorded);
                let entry = journal.find(&id).await?;
                say!("{}", journal.prove(entry.request_id().unwrap_or(&id)).await?);
            }
            Self::Checkpoint => say!("{}", journal()?.checkpoint().await?),
            Self::Export { period, with_recorded } => {
                let journal = journal()?.with_recorded(with_recorded);
                journal
                    .export(period.since, period.until, BufWriter::new(stdout()))
                    .await?;
            }
            Self::Erase { before, caller } => {
                let erased = journal()?.erase(before, caller.as_deref()).await?;
                say!("Erased {}.", count(erased as usize, "recording"));
            }
            Self::Acknowledge { reason } => {
                for damage in journal()?.acknowledge(&reason).await? {
                    say!("ACKNOWLEDGED: {}", inert(&damage));
                }
            }
            Self::Prune { before } => {
                let storage = Storage::open(home)?;
                let pruned = storage.journal().prune(before, &storage).await?;
                say!("Deleted {} entries.", pruned.entries);
                if pruned.streams_in_use > 0 {
                    say!("Some older ones stay, in segments that running hosts are still writing.");
                }
                if pruned.streams_undated > 0 {
                    say!("Some stay whose age is not known, because the clock was wrong or their seals are damaged.");
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Verify {
    async fn run(self, home: &Home) -> Result<Report> {
        const LIMIT: u64 = 64 << 20;
        let read = |path: &Path| {
            let text = std::fs::File::open(path)
                .and_then(|file| std::io::read_to_string(std::io::Read::take(file, LIMIT + 1)))
                .with_context(|| path.display().to_string())?;
            anyhow::ensure!(
                text.len() as u64 <= LIMIT,
                "{} is larger than the limit of {} MiB",
                path.display(),
                LIMIT >> 20
            );
            Ok(text)
        };
        let key = self.public_key.as_deref();
        Ok(match (self.export, self.proof) {
            (Some(path), _) => journal::verify_export(&path, key)?,
            (_, Some(path)) => journal::verify_proof(&read(&path)?, key)?,
            _ => {
                let checkpoint = self.checkpoint.as_deref().map(read).transpose()?;
                Storage::open(home)?
                    .journal()
                    .verify(key, checkpoint.as_deref())
                    .await?
            }
        })
    }
}

fn print_report(report: &Report) -> Result<ExitCode> {
    for (label, lines) in [
        ("note", &report.notes),
        ("ACKNOWLEDGED", &report.acknowledged),
        ("DAMAGE", &report.damage),
    ] {
        for line in lines {
            say!("{label}: {}", inert(line));
        }
    }
    if !report.damage.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let verdict = if report.acknowledged.is_empty() {
        "OK"
    } else {
        "OK but for the acknowledged damage"
    };
    match &report.public_key {
        Some(key) => say!(
            "{verdict}: {} entries in {} streams, signed by {key}",
            report.entries,
            report.streams
        ),
        None => say!("OK: the journal is empty"),
    }
    Ok(ExitCode::SUCCESS)
}
