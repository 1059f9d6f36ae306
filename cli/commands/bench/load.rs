//! Many keep-alive connections on one thread. The ordinary client would take more of the machine than the server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::error::{Error, Result};

pub(super) struct Load {
    runtime: Runtime,
    authority: String,
    /// The headers of every request, each with its line end.
    headers: String,
}

impl Load {
    pub(super) fn new(url: &str, token: Option<&str>) -> Result<Load> {
        let authority = url.trim_start_matches("http://").trim_end_matches('/').to_owned();
        if authority.contains('/') {
            return Err(Error::usage(format!("cannot load {url}"), "give http://HOST:PORT"));
        }
        let authorization =
            token.map_or_else(String::new, |token| format!("Authorization: Bearer {}\r\n", token.trim()));
        let headers = format!("Host: {authority}\r\n{authorization}");
        Ok(Load { runtime: Builder::new_current_thread().enable_io().build()?, authority, headers })
    }

    pub(super) fn health_checks(&self, count: usize) -> Result<Vec<Duration>> {
        let request = format!("GET /healthz HTTP/1.1\r\n{}\r\n", self.headers);
        self.run(1, count, move |_| request.clone(), |status, _| status == 200)
    }

    /// Fails unless every one is admitted.
    pub(super) fn submissions(
        &self,
        connections: usize,
        count: usize,
        body: impl Fn(usize) -> String + Send + Sync + 'static,
    ) -> Result<Vec<Duration>> {
        let headers = self.headers.clone();
        let request = move |number| {
            let body = body(number);
            format!("POST /v1/workloads HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
        };
        self.run(connections, count, request, |status, body| status == 201 && body.contains(r#""state":"Admitted""#))
    }

    fn run(
        &self,
        connections: usize,
        count: usize,
        request: impl Fn(usize) -> String + Send + Sync + 'static,
        is_right: fn(u16, &str) -> bool,
    ) -> Result<Vec<Duration>> {
        let (request, next) = (Arc::new(request), Arc::new(AtomicUsize::new(0)));
        let connection = |_| {
            let (request, next, authority) = (request.clone(), next.clone(), self.authority.clone());
            async move {
                let (mut stream, mut buffer, mut times) =
                    (TcpStream::connect(authority).await?, Vec::new(), Vec::new());
                stream.set_nodelay(true)?;
                while let Some(number) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&number| number < count) {
                    let (request, start) = (request(number), Instant::now());
                    stream.write_all(request.as_bytes()).await?;
                    let (status, body) = reply(&mut stream, &mut buffer).await?;
                    times.push(start.elapsed());
                    if !is_right(status, body) {
                        return Err(Error::failed(
                            format!("the server answered {status}: {body}"),
                            "use an idle server in Schedule mode",
                        ));
                    }
                }
                Ok(times)
            }
        };
        let all = async { (0..connections).map(connection).collect::<JoinSet<_>>().join_all().await };
        Ok(self.runtime.block_on(all).into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}

async fn reply<'b>(stream: &mut TcpStream, buffer: &'b mut Vec<u8>) -> std::io::Result<(u16, &'b str)> {
    buffer.clear();
    loop {
        buffer.reserve(4096);
        if stream.read_buf(buffer).await? == 0 {
            return Err(std::io::ErrorKind::UnexpectedEof.into());
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(start) = response.parse(buffer).map_err(std::io::Error::other)? else {
            continue;
        };
        let length = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length: usize = length.and_then(|header| str::from_utf8(header.value).ok()?.parse().ok()).unwrap_or(0);
        let status = response.code.unwrap_or(0);
        if buffer.len() >= start + length {
            return Ok((status, str::from_utf8(&buffer[start..]).map_err(std::io::Error::other)?));
        }
    }
}
