//! Headless Chromium, driven through `chromedriver` on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub(crate) const ENTER: &str = "\u{e007}";
pub(crate) const HOME: &str = "\u{e011}";
pub(crate) const END: &str = "\u{e010}";
const ESCAPE: &str = "\u{e00c}";
const PATIENCE: Duration = Duration::from_secs(60);
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1440,1400";

pub(crate) struct Browser {
    driver: Child,
    agent: ureq::Agent,
    session: String,
}

impl Browser {
    pub(crate) fn open(url: &str) -> Browser {
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = driver.expect("chromedriver is on PATH");
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")));
        std::thread::spawn(move || lines.count());
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        let mut browser = Browser { driver, agent, session: format!("http://127.0.0.1:{}/session", port.unwrap()) };
        let flags: Vec<&str> = FLAGS.split(' ').chain(is_root().then_some("--no-sandbox")).collect();
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        browser.session = format!("{}/{}", browser.session, started["sessionId"].as_str().unwrap());
        browser.visit(url);
        browser
    }

    pub(crate) fn visit(&self, url: &str) {
        self.post("/url", json!({"url": url})).unwrap();
    }

    pub(crate) fn url(&self) -> String {
        self.script("return location.href", "").unwrap().as_str().unwrap().to_owned()
    }

    /// Waits until the page has loaded and some match of `selector` shows `text`.
    #[track_caller]
    pub(crate) fn sees(&self, selector: &str, text: &str) {
        self.eventually(|| {
            let texts = self.texts(selector);
            let is_seen = self.texts("[aria-busy=true]").is_empty() && texts.iter().any(|own| own.contains(text));
            is_seen.then_some(()).ok_or(format!("{selector} shows {texts:?}, and not {text:?}"))
        });
    }

    pub(crate) fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText ?? e.textContent)";
        serde_json::from_value(self.script(script, selector).unwrap()).unwrap()
    }

    #[track_caller]
    pub(crate) fn click(&self, selector: &str) {
        self.act(("css selector", selector), "click", json!({}));
    }

    #[track_caller]
    pub(crate) fn follow(&self, link: &str) {
        self.act(("link text", link), "click", json!({}));
    }

    #[track_caller]
    pub(crate) fn choose(&self, name: &str, option: &str) {
        self.act(("xpath", &format!("//select[@name='{name}']/option[.='{option}']")), "click", json!({}));
    }

    #[track_caller]
    pub(crate) fn type_in(&self, selector: &str, text: &str) {
        self.act(("css selector", selector), "value", json!({"text": text}));
    }

    /// Presses keys wherever the focus is, after leaving any field.
    pub(crate) fn press(&self, keys: &str) {
        let stroke = |key: char| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let actions: Vec<Value> = ESCAPE.chars().chain(keys.chars()).flat_map(stroke).collect();
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": actions}]})).unwrap();
    }

    /// Exceptions, failed requests and breaches of the content security policy since the last call.
    pub(crate) fn errors(&self) -> Vec<Value> {
        let all: Vec<Value> =
            serde_json::from_value(self.post("/se/log", json!({"type": "browser"})).unwrap()).unwrap();
        // A rerun may end just as its progress is asked for.
        all.into_iter().filter(|error| !error.to_string().contains("/v1/progress/")).collect()
    }

    /// The value of a JavaScript expression, in which `$` finds one element and `$$` all.
    #[track_caller]
    pub(crate) fn value(&self, expression: &str) -> Value {
        let finders = "const $ = (it) => document.querySelector(it), $$ = (it) => [...document.querySelectorAll(it)];";
        self.script(&format!("{finders} return {expression}"), "").unwrap()
    }

    /// Waits until such an expression is true, whether or not the page has loaded.
    #[track_caller]
    pub(crate) fn finds(&self, expression: &str) {
        self.eventually(|| (self.value(expression) == true).then_some(()).ok_or(format!("{expression} is not true")));
    }

    /// Moves the pointer to the middle of an element, and then acts, as with `pointerDown`.
    pub(crate) fn point(&self, selector: Option<&str>, actions: &[&str]) {
        let moved = selector
            .map(|it| json!({"type": "pointerMove", "x": 0, "y": 0, "origin": self.value(&format!("$({it:?})"))}));
        let actions =
            Vec::from_iter(moved.into_iter().chain(actions.iter().map(|kind| json!({"type": kind, "button": 0}))));
        self.post("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]})).unwrap();
    }

    pub(crate) fn set_width(&self, width: u32) {
        let params = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", params);
    }

    pub(crate) fn devtools(&self, command: &str, params: Value) {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": params})).unwrap();
    }

    /// An element may be drawn again between finding and using it, so both are retried.
    #[track_caller]
    fn act(&self, (using, value): (&str, &str), action: &str, body: Value) {
        self.eventually(|| {
            let found = self.post("/element", json!({"using": using, "value": value}))?;
            let id = found["element-6066-11e4-a52e-4f735466cecf"].as_str().unwrap();
            self.post(&format!("/element/{id}/{action}"), body.clone()).map(drop)
        });
    }

    #[track_caller]
    pub(crate) fn eventually(&self, attempt: impl Fn() -> Result<(), String>) {
        let deadline = Instant::now() + PATIENCE;
        while let Err(problem) = attempt() {
            assert!(Instant::now() < deadline, "at {}: {problem}\n{:?}", self.url(), self.errors());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn script(&self, script: &str, argument: &str) -> Result<Value, String> {
        self.post("/execute/sync", json!({"script": script, "args": [argument]}))
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, String> {
        let mut response = self.agent.post(format!("{}{path}", self.session)).send_json(body).unwrap();
        let value = response.body_mut().read_json::<Value>().unwrap()["value"].take();
        if response.status().is_success() { Ok(value) } else { Err(value["message"].to_string()) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(self.agent.delete(&self.session).call());
        drop(self.driver.kill());
        drop(self.driver.wait());
    }
}

/// Chromium refuses to start its sandbox as root.
fn is_root() -> bool {
    #[cfg(unix)]
    return rustix::process::geteuid().is_root();
    #[cfg(not(unix))]
    false
}
