//! Verifying a journal, a proof or an export.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use serde::de::Error as _;
use toolyard_disk::AtPath;

use crate::batch::Batch;
use crate::checker::Checker;
use crate::damage::Finding;
use crate::format::{
    Checkpoint, FORMAT, INDEX, Manifest, Proof, RECORDED_START, RecordedLine, Signed, Span, later_span_name,
    parse_exact, parse_public_key, span, unhex,
};
use crate::{Entry, Error, Journal, Recording, Report, merkle};

const MAX_MANIFEST_BYTES: u64 = 64 << 20;
const MAX_RECORDED_LINE_BYTES: u64 = 4 << 20;

/// Reads a proof or a checkpoint. Signatures are checked on what is parsed, so nothing may be lost in parsing.
fn parse_json<T: serde::de::DeserializeOwned + serde::Serialize>(text: &str, what: &'static str) -> Result<T, Error> {
    let invalid = |source| Error::InvalidEvidence { what, source };
    let given = toolyard_protocol::json::parse_unambiguous(text.trim_start_matches('\u{feff}')).map_err(invalid)?;
    let parsed = T::deserialize(&given).map_err(invalid)?;
    if given["format"] != FORMAT || serde_json::json!(parsed) != given {
        return Err(invalid(serde_json::Error::custom(format!(
            "it was edited, or has a format other than {FORMAT}"
        ))));
    }
    Ok(parsed)
}

impl Journal {
    /// Checks the whole journal, in constant memory.
    ///
    /// With a `checkpoint`, its heads must still be there. The key is `public_key`, or else the
    /// checkpoint's, or else the home's own.
    pub async fn verify(&self, public_key: Option<&str>, checkpoint: Option<&str>) -> Result<Report, Error> {
        let report = self.verify_as_it_stands(public_key, checkpoint).await?;
        // What a prune removes meanwhile looks like damage, so damage counts once it is seen with no prune running.
        if !report.damage.is_empty()
            && let Ok(_lock) = self.hold_off_pruning().await
        {
            return self.verify_as_it_stands(public_key, checkpoint).await;
        }
        Ok(report)
    }

    /// Fails on any damage. The caller keeps prunes out, since what one removes would look like damage.
    pub(crate) async fn require_whole(&self) -> Result<Report, Error> {
        self.verify_as_it_stands(None, None).await?.unless_damaged()
    }

    pub(crate) async fn verify_as_it_stands(
        &self,
        public_key: Option<&str>,
        checkpoint: Option<&str>,
    ) -> Result<Report, Error> {
        // A mistyped home must not pass for an empty journal.
        self.home.path().metadata().at(self.home.path())?;
        let mut checkpoint = checkpoint
            .map(|text| parse_json::<Signed<Checkpoint>>(text, "a checkpoint"))
            .transpose()?;
        let key = match public_key.or(checkpoint.as_ref().map(|checkpoint| &*checkpoint.body.public_key)) {
            Some(key) => Some(parse_public_key(key)?),
            None => self.existing_key().await?.map(|key| key.verifying_key()),
        };
        // The files are listed first, so that a stream which starts meanwhile is not taken for an intruder.
        let segments = self.segments().await?;
        let index = self.read_index(key).await?;
        let mut findings = index.damage.clone();
        for (stream, segments) in &segments {
            if !index.streams.contains_key(stream) && segments.values().any(|info| info.size > 0) {
                let sizes: Vec<_> = segments.iter().map(|(number, info)| (number, info.size)).collect();
                let problem = format!("stream {stream} is not in the index");
                let evidence = format!("{stream} {sizes:?}");
                findings.push(Finding::new(
                    &self.files().place_of(INDEX),
                    None,
                    problem,
                    evidence.as_bytes(),
                ));
            }
        }
        let Some(key) = index.key else {
            return Ok(Report {
                damage: findings.into_iter().map(|finding| finding.text).collect(),
                ..Report::default()
            });
        };
        let mut checker = Checker::new(key);
        for finding in findings {
            checker.add(finding);
        }

        if checkpoint
            .as_ref()
            .is_some_and(|checkpoint| !checkpoint.is_signed_by(&key))
        {
            checkpoint = None;
            checker.found("the checkpoint", "it was edited, or signed by another key");
        }
        let mut heads: BTreeMap<_, _> = checkpoint
            .iter()
            .flat_map(|checkpoint| &checkpoint.body.heads)
            .map(|head| (&head.body.stream, head.body.next()))
            .collect();
        for Signed { body: head, .. } in checkpoint.iter().flat_map(|checkpoint| &checkpoint.body.heads) {
            if index.has_forgotten(&head.stream, &head.at) {
                checker
                    .report
                    .notes
                    .push(format!("stream {} has been pruned past the checkpoint", head.stream));
                heads.remove(&head.stream);
            }
        }
        for (stream, start) in &index.streams {
            let head = heads.get(stream);
            let is_pruned = head.is_some_and(|head| start.as_ref().is_none_or(|start| head.batch <= start.batch));
            let mut has_head = false;
            if let Some(start) = start {
                let last = segments.get(stream).map_or(0, |segments| span(segments).1);
                has_head = checker.check_stream(self, stream, start, last, head).await?;
                checker.report.streams += 1;
            }
            if is_pruned {
                checker
                    .report
                    .notes
                    .push(format!("stream {stream} has been pruned past the checkpoint"));
            }
            if is_pruned || has_head {
                heads.remove(stream);
            }
        }
        for (stream, head) in heads {
            checker.found(
                format_args!("stream {stream}"),
                format_args!(
                    "the checkpoint has it up to entry {}, which was cut off or rewritten",
                    head.first - 1
                ),
            );
        }
        Ok(checker.finish())
    }
}

const NOT_AS_RECORDED: &str = "this is not what was recorded of its call";

fn vouches_for(entry: &Entry, recorded: &BTreeMap<String, Recording>) -> bool {
    recorded
        .iter()
        .all(|(part, recording)| recording.has_hash(entry.recorded.get(part)))
}

/// Reads the recordings that follow a batch, and says of each line whether the batch vouches for it.
fn check_recorded(reader: &mut BufReader<File>, batch: &Batch) -> std::io::Result<Vec<bool>> {
    let mut verdicts = Vec::new();
    let mut calls = HashMap::new();
    loop {
        let mut line = Vec::new();
        reader
            .by_ref()
            .take(MAX_RECORDED_LINE_BYTES)
            .read_until(b'\n', &mut line)?;
        if !line.starts_with(RECORDED_START) {
            reader.seek_relative(-(line.len() as i64))?;
            return Ok(verdicts);
        }
        if verdicts.is_empty() {
            // A write's outcome replaces its beginning here, and has all of its hashes.
            let entries = batch.entries().filter_map(Entry::parse);
            calls.extend(entries.filter_map(|entry| Some((entry.request_id()?.to_owned(), entry))));
        }
        let is_vouched_for = |line: RecordedLine| {
            calls
                .get(&line.request_id)
                .is_some_and(|entry| vouches_for(entry, &line.recorded))
        };
        verdicts.push(parse_exact(line.trim_ascii_end()).is_some_and(is_vouched_for));
    }
}

/// Checks a proof against `public_key`, or else against the key that it names.
pub fn verify_proof(proof: &str, public_key: Option<&str>) -> Result<Report, Error> {
    let Proof {
        public_key: named,
        entry,
        index,
        path,
        seal,
        recorded,
        ..
    } = parse_json(proof, "a proof")?;
    let mut checker = Checker::new(parse_public_key(public_key.unwrap_or(&named))?);
    let path: Option<Vec<_>> = path.iter().map(|hash| unhex(hash)).collect();
    let root =
        path.and_then(|path| merkle::root_from_path(merkle::leaf(entry.as_bytes()), index, seal.body.count, &path));
    if !seal.is_signed_by(&checker.key) || parse_public_key(&named)? != checker.key {
        checker.found("the proof", "its seal was edited, or signed by another key");
    } else if root.map(hex::encode) != Some(seal.body.root) {
        checker.found("the proof", "its entry is not the one that was sealed");
    } else if !recorded.is_empty()
        && !Entry::parse(entry.as_bytes()).is_some_and(|entry| vouches_for(&entry, &recorded))
    {
        checker.found("the proof", NOT_AS_RECORDED);
    }
    Ok(Report {
        entries: 1,
        streams: 1,
        ..checker.finish_strictly()
    })
}

/// Checks an export against `public_key`, or else against the key that it names. This blocks.
pub fn verify_export(path: &Path, public_key: Option<&str>) -> Result<Report, Error> {
    let mut file = File::open(path).at(path)?;
    let Some(manifest) = parse_exact::<Signed<Manifest>>(&last_line(&mut file).at(path)?) else {
        let damage = vec![format!(
            "{}: the last line is not an export's manifest, so this is no export, or was cut off or edited",
            path.display()
        )];
        return Ok(Report {
            damage,
            ..Report::default()
        });
    };
    let mut checker = Checker::new(parse_public_key(public_key.unwrap_or(&manifest.body.public_key))?);
    if !manifest.is_signed_by(&checker.key) {
        checker.found(path.display(), "the manifest was edited, or signed by another key");
    }
    let mut reader = BufReader::new(file);
    let mut batch = Batch::default();
    let mut line = 1;
    let mut spans = BTreeMap::<String, Span>::new();
    let mut current_span = BTreeMap::<String, String>::new();
    while batch.read(&mut reader, line).at(path)? {
        line = batch.next_line();
        if let Some(seal) = checker.check_batch(path, &batch) {
            let name = current_span
                .entry(seal.stream.clone())
                .or_insert_with(|| seal.stream.clone());
            if manifest.body.streams.contains_key(&later_span_name(&seal)) {
                *name = later_span_name(&seal);
            }
            let span = spans.entry(name.clone()).or_insert_with(|| Span {
                start: seal.position.clone(),
                end: seal.position.clone(),
            });
            checker.check_place(path, &batch, &seal, &span.end);
            span.end = seal.next();
        }
        for is_genuine in check_recorded(&mut reader, &batch).at(path)? {
            if !is_genuine {
                checker.found(format_args!("{}:{line}", path.display()), NOT_AS_RECORDED);
            }
            line += 1;
        }
    }
    if batch.entries().len() != 1 {
        checker.found(format_args!("{}:{line}", path.display()), "these lines have no seal");
    }
    if spans != manifest.body.streams {
        checker.found(path.display(), "its batches are not those that its manifest lists");
    }
    Ok(Report {
        streams: current_span.len(),
        acknowledged: manifest.body.acknowledged,
        ..checker.finish_strictly()
    })
}

fn last_line(file: &mut File) -> std::io::Result<Vec<u8>> {
    let length = file.metadata()?.len();
    let mut window = 64 << 10;
    loop {
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(length.saturating_sub(window)))?;
        file.read_to_end(&mut tail)?;
        let text = tail.strip_suffix(b"\n").unwrap_or_default();
        let start = memchr::memrchr(b'\n', text).map(|end| end + 1);
        if start.is_some() || window >= length.min(MAX_MANIFEST_BYTES) {
            file.rewind()?;
            return Ok(text[start.unwrap_or(0)..].to_vec());
        }
        window *= 4;
    }
}
