//! Finding damage in batches and streams, and saying where it is.

use std::cmp::Ordering;
use std::fmt::Display;
use std::path::Path;

use ed25519_dalek::VerifyingKey;

use crate::batch::Batch;
use crate::cursor::Cursor;
use crate::damage::{Acknowledgement, Finding};
use crate::format::{MARK_DIGITS, Position, Seal, SealLine, Signed, Then, marks, parse_public_key};
use crate::{Error, Journal, Report, merkle};

pub(crate) const MAX_SHOWN: usize = 100;
/// Bounds the memory that checking takes. Damage past this many findings cannot be acknowledged.
const MAX_FINDINGS: usize = 100_000;

pub(crate) struct Checker {
    pub(crate) key: VerifyingKey,
    pub(crate) report: Report,
    acknowledgements: Vec<Acknowledgement>,
}

impl Report {
    /// A batch's seal, unless the batch is among the acknowledged damage.
    pub(crate) fn seal_of(&self, batch: &Batch) -> Option<Seal> {
        // Without any acknowledged damage, every batch has just been checked.
        let Some(key) = self.public_key.as_deref().filter(|_| !self.acknowledged.is_empty()) else {
            return batch.seal().map(|line| line.seal.body);
        };
        let mut checker = Checker::new(parse_public_key(key).ok()?);
        checker
            .check_batch(Path::new(""), batch)
            .filter(|_| checker.report.findings.is_empty())
    }
}

impl Checker {
    pub(crate) fn new(key: VerifyingKey) -> Self {
        Self {
            key,
            report: Report {
                public_key: Some(hex::encode(key)),
                ..Report::default()
            },
            acknowledgements: Vec::new(),
        }
    }

    /// Reports damage that cannot be acknowledged, since it is not in the journal itself.
    pub(crate) fn found(&mut self, place: impl Display, problem: impl Display) {
        self.report.damage.push(format!("{place}: {problem}"));
    }

    pub(crate) fn add(&mut self, finding: Finding) {
        if self.report.findings.len() < MAX_FINDINGS {
            self.report.findings.push(finding);
        } else if self.report.damage.is_empty() {
            self.report.damage.push(finding.text);
        }
    }

    /// The report, with what has been acknowledged set apart.
    pub(crate) fn finish(mut self) -> Report {
        for acknowledgement in &self.acknowledgements {
            self.report
                .findings
                .retain(|finding| !acknowledgement.fingerprints.contains(&finding.fingerprint));
            self.report.acknowledged.extend(acknowledgement.describe());
        }
        self.finish_strictly()
    }

    /// The report, with every finding as damage.
    pub(crate) fn finish_strictly(self) -> Report {
        let mut report = self.report;
        let in_files = report.findings.iter().map(|finding| finding.text.clone());
        report.damage = in_files.chain(report.damage).take(MAX_SHOWN).collect();
        report
    }

    /// Checks a sealed batch by itself, and returns its seal if that is genuine.
    pub(crate) fn check_batch(&mut self, file: &Path, batch: &Batch) -> Option<Seal> {
        let finding =
            |offset: usize, problem: &str| Finding::new(file, Some(batch.line + offset as u64), problem, &batch.bytes);
        let count = batch.entries().len();
        let Some(SealLine {
            seal: Signed { body: seal, .. },
            marks: stored,
        }) = batch.seal().filter(|line| line.seal.is_signed_by(&self.key))
        else {
            self.add(finding(count, "this seal was edited, or signed by another key"));
            return None;
        };
        self.report.entries += count as u64;
        let leaves = batch.leaves();
        let actual = marks(&leaves);
        let is_intact = seal.count == count && seal.root == hex::encode(merkle::root(&leaves));
        if is_intact && actual != stored {
            self.add(finding(count, "this seal was edited"));
        } else if !is_intact {
            let same = actual
                .as_bytes()
                .chunks(MARK_DIGITS)
                .zip(stored.as_bytes().chunks(MARK_DIGITS))
                .take_while(|(a, b)| a == b)
                .count();
            let expected = seal.position.first + same as u64;
            let seq = batch
                .entries()
                .nth(same)
                .and_then(|line| serde_json::from_slice::<serde_json::Value>(line).ok()?["seq"].as_u64());
            self.add(match count.cmp(&seal.count) {
                Ordering::Less => finding(
                    same,
                    &format!(
                        "entry {expected} was removed or changed; its batch has {count} of {} entries",
                        seal.count
                    ),
                ),
                Ordering::Greater => finding(same, "an entry was inserted here, or a seal removed"),
                _ if same == count => finding(0, &format!("one of the {count} entries from here on was edited")),
                _ if seq.is_some_and(|seq| seq != expected) => {
                    finding(same, &format!("entries were reordered; entry {expected} belongs here"))
                }
                _ => finding(same, &format!("entry {expected} was edited")),
            });
        } else {
            for acknowledgement in Acknowledgement::all_in(batch) {
                self.report.acknowledging_streams.insert(seal.stream.clone());
                self.acknowledgements.push(acknowledgement);
            }
        }
        Some(seal)
    }

    pub(crate) fn check_place(&mut self, file: &Path, batch: &Batch, seal: &Seal, expected: &Position) {
        if seal.position != *expected {
            let found = seal.position.batch;
            let wanted = expected.batch;
            let problem = format!(
                "batch {found} does not follow from what is before it; batch {wanted}, from entry {}, was removed, moved or replaced",
                expected.first
            );
            let evidence = format!("gap {} {}", expected.prev, seal.position.prev);
            self.add(Finding::new(file, Some(batch.line), problem, evidence.as_bytes()));
        }
    }

    /// Checks a stream from `start` on, and says whether `head` is one of its seals.
    pub(crate) async fn check_stream(
        &mut self,
        journal: &Journal,
        stream: &str,
        start: &Position,
        last_segment: u64,
        head: Option<&Position>,
    ) -> Result<bool, Error> {
        let mut cursor = Cursor::new(stream, start.segment);
        let mut batch = Batch::default();
        let mut has_head = false;
        // After damage the next position is unknown, so that one finding does not cause a second.
        let mut expected = Some(start.clone());
        // The end of the last genuine batch goes into a cut's fingerprint, so that a deeper cut is new damage.
        let mut reached = start.batch;
        loop {
            let path = cursor.path(journal);
            let mut then = Then::More;
            while cursor.next_in_segment(journal, &mut batch).await? {
                // Checking signatures takes long enough to keep other tasks waiting.
                tokio::task::consume_budget().await;
                let seal = self.check_batch(&path, &batch);
                // A prune that was cut off leaves batches which the index has already let go.
                if expected.as_ref() == Some(start)
                    && seal.as_ref().is_some_and(|seal| seal.position.batch < start.batch)
                {
                    continue;
                }
                match (&seal, &expected) {
                    (Some(seal), _) if seal.stream != stream || seal.position.segment != cursor.segment => {
                        self.add(Finding::new(
                            &path,
                            Some(batch.line),
                            "this batch belongs in another file",
                            &batch.bytes,
                        ));
                    }
                    (Some(seal), Some(expected)) => self.check_place(&path, &batch, seal, expected),
                    _ => {}
                }
                expected = seal.as_ref().map(Seal::next);
                then = seal.map_or(Then::More, |seal| seal.then);
                reached = expected.as_ref().map_or(reached, |position| position.batch);
                has_head |= head.is_some() && expected.as_ref() == head;
            }
            let has_later_segments = cursor.segment < last_segment;
            if cursor.is_missing {
                self.add(Finding::new(&path, None, "this segment is missing", b"missing"));
            } else if then == Then::More && has_later_segments {
                let evidence = format!("cut at {reached}");
                self.add(Finding::new(
                    &path,
                    Some(batch.line),
                    "the end of this segment was removed",
                    evidence.as_bytes(),
                ));
            } else if !batch.bytes.is_empty() {
                self.check_tail(
                    &path,
                    &batch,
                    expected.as_ref().filter(|_| then == Then::More),
                    cursor.is_live(journal).await?,
                );
            }
            if then != Then::Rotate && !has_later_segments {
                return Ok(has_head);
            }
            expected = expected.filter(|_| then == Then::Rotate);
            cursor = Cursor::new(stream, cursor.segment + 1);
        }
    }

    /// A crash leaves the start of a batch: entries in order, then part of a line, or zeros.
    fn check_tail(&mut self, file: &Path, tail: &Batch, expected: Option<&Position>, is_live: bool) {
        let is_next = |offset: usize, line: &[u8]| {
            let start = expected.map(|position| format!(r#"{{"seq":{},"#, position.first + offset as u64));
            start.is_some_and(|start| line.starts_with(start.as_bytes()))
        };
        let odd = tail
            .entries()
            .take_while(|line| !line.contains(&0))
            .enumerate()
            .position(|(offset, line)| !is_next(offset, line));
        let is_all_odd = tail.is_overlong || expected.is_none() && tail.entries().len() > 0;
        match odd.or(is_all_odd.then_some(0)) {
            Some(offset) => {
                let problem = "this line was inserted, or is an edited seal";
                self.add(Finding::new(
                    file,
                    Some(tail.line + offset as u64),
                    problem,
                    &tail.bytes,
                ));
            }
            None if is_live => {}
            None => self.report.notes.push(format!(
                "{}:{}: an unsealed tail, as a crash leaves; it is ignored",
                file.display(),
                tail.line
            )),
        }
    }
}
