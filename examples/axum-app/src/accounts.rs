//! The application's own tables and sign-in cookie, which know nothing of Toolyard.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use parking_lot::Mutex;
use rusqlite::{Connection, Result};
use uuid::Uuid;

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS users (id TEXT PRIMARY KEY, name TEXT NOT NULL, session TEXT UNIQUE NOT NULL);
    CREATE TABLE IF NOT EXISTS todos (
        id INTEGER PRIMARY KEY, user_id TEXT NOT NULL REFERENCES users, title TEXT NOT NULL,
        done BOOLEAN NOT NULL DEFAULT FALSE);";

#[derive(Clone)]
pub struct Accounts(Arc<Mutex<Connection>>);

impl Accounts {
    pub fn open(path: &str) -> Result<Self> {
        let database = Connection::open(path)?;
        database
            .execute_batch(TABLES)
            .map(|()| Self(Arc::new(Mutex::new(database))))
    }

    pub fn user_of(&self, headers: &HeaderMap) -> Option<String> {
        let cookies = headers.get(COOKIE)?.to_str().ok()?;
        let session = cookies
            .split(';')
            .find_map(|cookie| cookie.trim().strip_prefix("session="))?;
        self.0
            .lock()
            .query_row("SELECT id FROM users WHERE session = ?", [session], |row| row.get(0))
            .ok()
    }

    pub fn rename(&self, user: Option<&str>, name: &str) -> Result<String> {
        self.0.lock().query_row(
            "UPDATE users SET name = ? WHERE id = ? RETURNING name",
            (name, user),
            |row| row.get(0),
        )
    }
}

/// Makes an account with the name in the body, and signs it in.
pub async fn sign_up(State(accounts): State<Accounts>, name: String) -> Result<[(HeaderName, String); 1], StatusCode> {
    let [id, session] = [(); 2].map(|()| Uuid::new_v4().to_string());
    let saved = accounts
        .0
        .lock()
        .execute("INSERT INTO users VALUES (?, ?, ?)", [&id, &name, &session]);
    saved.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok([(
        SET_COOKIE,
        format!("session={session}; Path=/; HttpOnly; SameSite=Strict"),
    )])
}
