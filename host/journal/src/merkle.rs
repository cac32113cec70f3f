//! The Merkle tree of RFC 6962.

use sha2::{Digest, Sha256};

pub(crate) type Hash = [u8; 32];

pub(crate) fn leaf(line: &[u8]) -> Hash {
    Sha256::new().chain_update([0]).chain_update(line).finalize().into()
}

fn node(left: &Hash, right: &Hash) -> Hash {
    Sha256::new()
        .chain_update([1])
        .chain_update(left)
        .chain_update(right)
        .finalize()
        .into()
}

/// The size of the left subtree: the largest power of two below `count`.
fn split(count: usize) -> usize {
    1 << (count - 1).ilog2()
}

pub(crate) fn root(leaves: &[Hash]) -> Hash {
    match leaves {
        [] => Sha256::digest([]).into(),
        [only] => *only,
        _ => {
            let (left, right) = leaves.split_at(split(leaves.len()));
            node(&root(left), &root(right))
        }
    }
}

/// The siblings from leaf `index` up to the root.
pub(crate) fn path(leaves: &[Hash], index: usize) -> Vec<Hash> {
    if leaves.len() <= 1 {
        return Vec::new();
    }
    let (left, right) = leaves.split_at(split(leaves.len()));
    let (mut path, sibling) = if index < left.len() {
        (path(left, index), right)
    } else {
        (path(right, index - left.len()), left)
    };
    path.push(root(sibling));
    path
}

/// The root that `path` leads to, if it has the right length.
pub(crate) fn root_from_path(leaf: Hash, index: usize, count: usize, path: &[Hash]) -> Option<Hash> {
    let Some((sibling, below)) = path.split_last().filter(|_| count > 1) else {
        return (count == 1 && index == 0 && path.is_empty()).then_some(leaf);
    };
    let left = split(count);
    if index < left {
        Some(node(&root_from_path(leaf, index, left, below)?, sibling))
    } else {
        Some(node(sibling, &root_from_path(leaf, index - left, count - left, below)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_proves_its_own_leaf_at_its_own_place_and_nothing_else() {
        for count in 1..40u8 {
            let leaves: Vec<Hash> = (0..count).map(|byte| leaf(&[byte])).collect();
            for index in 0..leaves.len() {
                let proves = |leaf, place| {
                    root_from_path(leaf, place, leaves.len(), &path(&leaves, index)) == Some(root(&leaves))
                };
                assert!(proves(leaves[index], index));
                assert!(!proves(leaf(b"forged"), index));
                assert!(!proves(leaves[index], index + 1));
            }
        }
    }
}
