//! Slurm's accounting and CSVs of jobs, as programs write them and as spreadsheets save them.

use serde_json::{Value, json};

use crate::usher::Usher;

const SACCT: &str = "\
JobID|JobName|User|Account|Submit|Start|End|State|Timelimit|ReqTRES|AllocTRES
1|a|b|ann|Vision|2026-01-05T09:00:00|2026-01-05T09:30:00|2026-01-05T11:30:00|COMPLETED|1-00:00:00||cpu=8,gres/gpu=4,gres/gpu:a100=4,mem=64G,node=1
1.batch|batch||Vision|2026-01-05T09:30:00|2026-01-05T09:30:00|2026-01-05T11:30:00|COMPLETED|||cpu=8,gres/gpu=4,mem=64G,node=1
2|again|bo|speech|2026-01-05T09:00:00|2026-01-05T09:00:00|2026-01-05T10:00:00|REQUEUED|UNLIMITED||cpu=1,gres/gpu=2
2|again|bo|speech|2026-01-05T10:00:00|2026-01-05T10:10:00|2026-01-05T13:10:00|FAILED|UNLIMITED||cpu=1,gres/gpu=2
3_1|sweep|bo|speech|2026-01-05T12:00:00|2026-01-05T12:10:00|Unknown|RUNNING|Partition_Limit||cpu=1,gres/gpu=1
3_[2-4%1]|sweep|bo|speech|2026-01-05T12:00:00|Unknown|Unknown|PENDING|30:00|cpu=1,gres/gpu=1|
4|never|ann|Vision|2026-01-05T09:00:00|None|2026-01-05T09:05:00|CANCELLED by 1000|10:00|cpu=1,gres/gpu=8|
";

fn imported(format: &str, bytes: &[u8]) -> (Usher, String) {
    let usher = Usher::new();
    std::fs::write(usher.path("jobs"), bytes).unwrap();
    let said = usher.ok(&format!("import --format {format} jobs --data log"));
    (usher, said)
}

/// Each row's key, GPU-hours held and lost, admissions, evictions and longest wait.
fn sums(usher: &Usher, by: &str) -> Value {
    let report = usher.json(&format!("accounting --data log --by {by}"));
    let row = |it: &Value| {
        let [held, lost] = ["resourceHours", "lostResourceHours"].map(|sum| &it[sum]["nvidia.com/gpu"]);
        json!([it["key"], held, lost, it["admissions"], it["evictions"], it["waitSeconds"]["max"]])
    };
    report["rows"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn steps_arrays_requeues_and_unknown_times_follow_slurms_meaning() {
    let (usher, said) = imported("sacct", SACCT.as_bytes());
    assert!(said.contains("7 jobs of 2 accounts") && said.contains("Job steps") && said.contains("UTC"), "{said}");
    assert_eq!(sums(&usher, "label:user"), json!([["ann", 8.0, 0.0, 1, 0, 1800], ["bo", 9.0, 2.0, 3, 1, 600]]));
    assert_eq!(sums(&usher, "flavor")[0], json!(["a100", 8.0, 0.0, 1, 0, 1800]));
    assert_eq!(usher.json("get workloads --data log --state Pending")["items"].as_array().unwrap().len(), 3);
    assert_eq!(usher.json("get workloads speech/job-2 --data log")["finished"]["outcome"], "Failed");
    for command in ["verify", "postmortem", "whatif --policy"] {
        usher.ok(&format!("{command} --data log"));
    }
}

#[test]
fn a_file_that_a_spreadsheet_saved_gives_the_same_log() {
    let head = |format, bytes: &[u8]| imported(format, bytes).0.json("get head --data log")["hash"].clone();
    let clean =
        "id,account,submit,start,end,gpus\n7,lab,2026-01-05T09:00:00,2026-01-05T09:30:00,2026-01-05T10:00:00,2\n";
    let saved = "\u{feff}ID;Account;Submit;Start;End;GPUs;\r\n\"7\";lab ;05.01.2026 09:00;2026-01-05 09:30;2026/01/05 10:00:00;2,0;\r\n;;;;;;\r\n";
    let unicode: Vec<u8> =
        format!("\u{feff}{}", clean.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!([head("csv", saved.as_bytes()), head("csv", &unicode)], [(); 2].map(|()| head("csv", clean.as_bytes())));
    let titled = format!("Jobs in January; all teams\n\n{}", clean.replace("lab", "LAB"));
    assert_eq!(head("csv", titled.as_bytes()), head("csv", clean.as_bytes()));
    let quoted: String = SACCT.lines().map(|line| format!("\"{line}\"\r\n")).collect();
    assert_eq!(head("sacct", quoted.as_bytes()), head("sacct", SACCT.as_bytes()));
}

#[test]
fn a_bad_row_is_named_and_nothing_is_made() {
    let usher = Usher::new();
    for (row, wanted) in [
        ("7,1/2/2026 9:00,60,1", ["jobs.csv:2", "job 7", "submit", "which is the day"]),
        ("7,2026-01-05 09:00,60,many", ["jobs.csv:2", "job 7", "gpus", "many"]),
    ] {
        usher.write("jobs.csv", &format!("id,submit,duration,gpus\n{row}\n"));
        let (status, _, error) = usher.run("import --format csv jobs.csv --data log");
        assert!(
            status == 1 && wanted.iter().all(|part| error.contains(part)) && !usher.path("log").exists(),
            "{error}"
        );
    }
}

#[test]
fn a_job_that_was_preempted_for_good_failed_and_lost_its_hours() {
    let header = SACCT.lines().next().unwrap();
    let row = |id, state| {
        format!("{id}|x|u|lab|2026-01-05T09:00:00|2026-01-05T09:00:00|2026-01-05T10:00:00|{state}|||gres/gpu=2\n")
    };
    let (usher, _) = imported("sacct", format!("{header}\n{}{}", row(1, "PREEMPTED"), row(2, "NODE_FAIL")).as_bytes());
    assert_eq!(sums(&usher, "namespace"), json!([["lab", 4.0, 4.0, 2, 2, 0]]));
    assert_eq!(usher.json("whatif --policy --data log")["whatIf"]["unknownRuntimes"], 0);
    assert_eq!(usher.json("get workloads lab/job-1 --data log")["finished"]["outcome"], "Failed");
}

#[test]
fn renamed_accounts_are_told_and_an_ambiguous_duration_is_refused() {
    let file = |duration| {
        let rows =
            ["Vision_Lab", "vision-lab", "视觉"].map(|account| format!("{account},2026-01-05T09:00:00,{duration},1\n"));
        format!("account,submit,duration,gpus\n{}", rows.concat())
    };
    let (usher, said) = imported("csv", file("1h").as_bytes());
    assert!(
        said.contains("vision_lab is the queue vision-lab-2") && said.contains("视觉 is the queue unnamed"),
        "{said}"
    );
    usher.write("unclear", &file("1:30"));
    let (status, _, error) = usher.run("import --format csv unclear --data other");
    assert!(status != 0 && error.contains("hours and minutes"), "{error}");
    usher.write("days", "submit,start,end,gpus\n46027.375,46027.4,46027.5,1\n");
    assert!(usher.run("import --format csv days --data other").2.contains("numbers of days"));
}
