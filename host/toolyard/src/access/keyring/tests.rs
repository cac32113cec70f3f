use tempfile::TempDir;

use super::*;
use crate::home::Home;
use crate::keys::{Keys, NewKey};

/// A home with the key `ada`, and a keyring that has read it.
struct Fixture {
    storage: Storage,
    keyring: Keyring,
    token: String,
    _folder: TempDir,
}

impl Fixture {
    async fn new(trust_period: Option<Duration>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let storage = Storage::open(&Home::new(&folder).unwrap()).unwrap();
        let token = Keys::of(&storage).create(NewKey::named("ada")).await.unwrap();
        let keyring = Keyring::new(trust_period);
        keyring.reload(&storage).await.unwrap();
        Self {
            storage,
            keyring,
            token,
            _folder: folder,
        }
    }

    fn caller(&self) -> Option<Arc<Caller>> {
        self.keyring.authenticate(&self.token)
    }

    async fn edit(&self, change: fn(&mut Key)) {
        let change_first = |keys: &mut Vec<Key>| {
            change(&mut keys[0]);
            Ok(())
        };
        edit_keys(&*self.storage.store, change_first).await.unwrap();
        self.reload().await;
    }

    async fn reload(&self) {
        self.keyring.reload(&self.storage).await.unwrap();
    }
}

#[tokio::test]
async fn only_the_exact_token_is_admitted() {
    let fixture = Fixture::new(None).await;
    assert_eq!(fixture.caller().unwrap().id(), Some("ada"));
    for length in 0..fixture.token.len() {
        assert!(fixture.keyring.authenticate(&fixture.token[..length]).is_none());
    }
    assert!(fixture.keyring.authenticate(&format!("{}x", fixture.token)).is_none());
}

#[tokio::test]
async fn revoking_a_key_cancels_its_calls() {
    let fixture = Fixture::new(None).await;
    let caller = fixture.caller().unwrap();
    Keys::of(&fixture.storage).revoke("ada").await.unwrap();
    fixture.reload().await;
    assert!(caller.revoked.is_cancelled());
    assert!(fixture.caller().is_none());
}

#[tokio::test]
async fn narrowing_a_key_cancels_the_calls_that_began_under_its_old_scope() {
    let fixture = Fixture::new(None).await;
    let before = fixture.caller().unwrap();
    fixture.edit(|key| key.servers = vec!["notes".into()]).await;
    assert!(before.revoked.is_cancelled());
    let after = fixture.caller().unwrap();
    assert!(after.may_use("notes", "notes-add") && !after.may_use("files", "files-read"));
}

#[tokio::test]
async fn saving_a_keys_last_use_leaves_its_calls_running() {
    let fixture = Fixture::new(None).await;
    let caller = fixture.caller().unwrap();
    fixture.keyring.save_last_used(&*fixture.storage.store).await;
    fixture.reload().await;
    assert!(Keys::of(&fixture.storage).list().await.unwrap()[0].last_used.is_some());
    assert!(!caller.revoked.is_cancelled());
}

#[tokio::test]
async fn an_expired_key_is_refused_and_its_expiry_is_stored_once() {
    let fixture = Fixture::new(None).await;
    fixture
        .edit(|key| key.expires = Some(Timestamp::now() - Duration::from_secs(1)))
        .await;
    assert!(fixture.caller().is_none());
    assert!(fixture.keyring.save_expired(&*fixture.storage.store).await.unwrap());
    fixture.reload().await;
    assert!(!fixture.keyring.save_expired(&*fixture.storage.store).await.unwrap());
}

#[tokio::test]
async fn damaged_keys_admit_nobody_until_they_are_mended() {
    let fixture = Fixture::new(None).await;
    let file = fixture.storage.home.document(Document::Keys);
    let whole = std::fs::read(&file).unwrap();
    std::fs::write(&file, &whole[..whole.len() / 2]).unwrap();
    fixture.reload().await;
    assert!(fixture.caller().is_none() && fixture.keyring.problem.load().is_some());
    std::fs::write(&file, whole).unwrap();
    fixture.reload().await;
    assert!(fixture.caller().is_some() && fixture.keyring.problem.load().is_none());
}

#[tokio::test]
async fn keys_that_have_not_been_confirmed_in_time_admit_nobody() {
    let period = Duration::from_secs(30);
    let fixture = Fixture::new(Some(period)).await;
    let caller = fixture.caller().unwrap();
    fixture.keyring.confirm(Instant::now() - period);
    fixture.keyring.end_if_doubted();
    assert!(fixture.caller().is_none() && caller.revoked.is_cancelled());
    fixture.reload().await;
    assert!(!fixture.caller().unwrap().revoked.is_cancelled());
}

#[tokio::test]
async fn a_reference_does_not_pass_to_another_key_with_the_same_id() {
    let fixture = Fixture::new(None).await;
    let (reference, _) = fixture.keyring.reference(&fixture.token).unwrap();
    assert!(fixture.keyring.by_reference(&reference).is_some());
    fixture.edit(|key| key.hash = "00".repeat(32)).await;
    assert!(fixture.keyring.by_reference(&reference).is_none());
}
