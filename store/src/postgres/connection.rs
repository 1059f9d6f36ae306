//! One connection, on which success means that a commit is as durable as the database can make it.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::task::AbortHandle;
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Config, Row, Statement};

use super::address::Address;

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// `synchronous_commit` is always set, so that a reload cannot lower it. A session that is paused or cut off must not
/// keep its locks, nor may sessions pile up behind it.
const SETTINGS: &str = "
    SELECT set_config('synchronous_commit', CASE WHEN level IN ('off', 'local') THEN 'on' ELSE level END, false)
    FROM current_setting('synchronous_commit') level;
    SET client_min_messages = warning;
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '5s';
    SET idle_in_transaction_session_timeout = '60s';
    SET tcp_keepalives_idle = 5;
    SET tcp_keepalives_interval = 1;
    SET tcp_keepalives_count = 5";

/// A commit whose wait for the standby is cancelled succeeds, with only a warning from this function of PostgreSQL's.
/// The warning has no code of its own, and its text may be translated.
const WAIT_FOR_STANDBY: &str = "SyncRepWaitForLSN";

/// Errors are their causes, in words.
pub(super) struct Connection {
    client: Client,
    prepared: HashMap<&'static str, Statement>,
    skipped_standby: Arc<AtomicBool>,
    socket: AbortHandle,
}

impl Connection {
    /// Takes the first host that will do.
    pub(super) async fn open(address: &Address) -> Result<Connection, String> {
        let mut causes = Vec::new();
        for host in &address.hosts {
            let opening = Connection::open_host(address, host);
            // The driver times only the TCP handshake, which a frozen host still completes.
            let opened = match host.get_connect_timeout().filter(|_| address.hosts.len() > 1) {
                Some(&limit) => tokio::time::timeout(limit, opening).await.unwrap_or(Err("no answer".to_owned())),
                None => opening.await,
            };
            match opened {
                Ok(connection) => return Ok(connection),
                Err(cause) => causes.push(cause),
            }
        }
        Err(causes.join("; "))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub(super) async fn query(&mut self, sql: &'static str, parameters: Parameters<'_>) -> Result<Vec<Row>, String> {
        if !self.prepared.contains_key(sql) {
            self.prepared.insert(sql, self.client.prepare(sql).await.map_err(describe)?);
        }
        self.if_replicated(self.client.query(&self.prepared[sql], parameters).await)
    }

    pub(super) async fn script(&self, sql: &str) -> Result<(), String> {
        self.if_replicated(self.client.batch_execute(sql).await)
    }

    async fn open_host(address: &Address, host: &Config) -> Result<Connection, String> {
        let (client, mut socket) = host.connect(address.tls.clone()).await.map_err(describe)?;
        let skipped_standby = Arc::new(AtomicBool::new(false));
        let skipped = skipped_standby.clone();
        let listen = async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if matches!(message, AsyncMessage::Notice(notice) if notice.routine() == Some(WAIT_FOR_STANDBY)) {
                    skipped.store(true, SeqCst);
                }
            }
        };
        let socket = tokio::spawn(listen).abort_handle();
        let connection = Connection { client, prepared: HashMap::new(), skipped_standby, socket };
        connection.script(SETTINGS).await.map(|()| connection)
    }

    fn if_replicated<T>(&self, result: Result<T, tokio_postgres::Error>) -> Result<T, String> {
        if self.skipped_standby.load(SeqCst) {
            return Err("the wait for the synchronous standby was cancelled".to_owned());
        }
        result.map_err(describe)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // It would otherwise wait for an answer that may never come.
        self.socket.abort();
    }
}

fn describe(error: tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(&error)) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
