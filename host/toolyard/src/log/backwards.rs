//! Reading a file's lines from the last to the first, and no further than is wanted.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::ControlFlow;

const BLOCK_BYTES: u64 = 64 << 10;

pub(super) fn visit_lines(
    mut file: impl Read + Seek,
    mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> io::Result<ControlFlow<()>> {
    let mut end = file.seek(SeekFrom::End(0))?;
    // The end of a line that begins in an earlier block.
    let mut rest = Vec::new();
    while end > 0 {
        let start = end.saturating_sub(BLOCK_BYTES.max(rest.len() as u64));
        let mut block = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut block)?;
        block.append(&mut rest);
        let mut line_end = block.len();
        for newline in memchr::memrchr_iter(b'\n', &block) {
            if visit(&block[newline + 1..line_end]).is_break() {
                return Ok(ControlFlow::Break(()));
            }
            line_end = newline;
        }
        block.truncate(line_end);
        rest = block;
        end = start;
    }
    Ok(visit(&rest))
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn lines_of_any_length_come_back_whole_and_in_reverse() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..50 {
            let lengths = [0, 1, 300, BLOCK_BYTES as usize - 1, BLOCK_BYTES as usize, 200_000];
            let lines: Vec<Vec<u8>> = (b'a'..rng.random_range(b'b'..b'k'))
                .map(|letter| vec![letter; *lengths.choose(&mut rng).unwrap()])
                .collect();
            let mut seen = Vec::new();
            let visited = visit_lines(io::Cursor::new(lines.join(&b'\n')), |line| {
                seen.insert(0, line.to_vec());
                ControlFlow::Continue(())
            });
            assert!(visited.unwrap().is_continue() && seen == lines);
        }
    }
}
