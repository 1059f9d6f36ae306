// Generated from /openapi.json by `UPDATE_DOCS=1 cargo test --test console types`.

declare namespace Api {
  type Accounting = {
    at: Moment;
    by: string;
    from: string;
    notes?: Array<string>;
    rows: Array<AccountingRow>;
    to: string;
  };
  type AccountingRow = {
    admissions: number;
    borrowedResourceHours: Record<string, number>;
    cost?: number | null;
    evictions: number;
    from?: string | null;
    key: string;
    lostResourceHours: Record<string, number>;
    resourceHours: Record<string, number>;
    to?: string | null;
    waitSeconds: WaitSeconds;
  };
  type Action = "created" | "configured" | "deleted" | "unchanged";
  type AddedNodes = {
    count?: number;
    for?: string | null;
    like: string;
  };
  type AdmissionChange = {
    change: string;
    clusterQueue: string;
    message: string;
    reason?: string | null;
    workload: string;
  };
  type AdmissionView = {
    admittedAt?: string | null;
    clusterQueue: string;
    cycle?: number | null;
    podSetAssignments: Array<AssignmentView>;
    reservedAt?: string | null;
  };
  type Applied = {
    action: Action;
    kind: string;
    name: string;
    namespace?: string | null;
  };
  type AssignedWorkload = {
    gracePeriodSeconds: number;
    podSets: Array<PodSetRanks>;
    workload: WorkloadView;
  };
  type AssignmentView = {
    count: number;
    flavors: Record<string, string>;
    name: string;
    placementDelayed?: boolean;
    resourceUsage: BTreeMap;
    topologyAssignment?: TopologyAssignment | null;
  };
  type Assignments = {
    at: number;
    items: Array<AssignedWorkload>;
    log: string;
    version: string;
  };
  type BTreeMap = Record<string, string>;
  type Blocker = {
    flavor?: string | null;
    heldFor?: string | null;
    message: string;
    nodes?: Array<NodeRoom>;
    quota?: Array<QuotaNeed>;
    reason: string;
  };
  type Cause = {
    kind: string;
    message: string;
    proof?: Proof | null;
    records: Array<number>;
  };
  type ChainStep = {
    command: string;
    message: string;
  };
  type Check = {
    attempt?: number | null;
    claim?: string | null;
    node?: string | null;
    retryAfter?: string | null;
    state?: CheckState | null;
    uid?: string | null;
  };
  type CheckState = "Pending" | "Ready" | "Retry" | "Rejected";
  type CheckedCondition = {
    condition: string;
    holds: boolean;
    message: string;
    value: number;
  };
  type Claim = {
    attempt?: number | null;
    claim?: string | null;
    devices?: Array<string>;
    leaseSeconds?: number | null;
    node?: string | null;
    resource?: string | null;
    uid?: string | null;
  };
  type ClaimView = {
    attached?: boolean;
    devices?: Array<string>;
    id: string;
    leaseSeconds: number;
    node?: string | null;
  };
  type Course = {
    eviction?: EvictionView | null;
    evictions: number;
    finished?: string | null;
    pods?: number;
    restarted?: string | null;
    runningAtFork?: boolean;
    shrinks?: number;
    started?: string | null;
    state: WorkloadState;
    waitedMs: number;
  };
  type CycleHeads = {
    cycle: number;
    heads: Listed_CompetingHead;
    seq: number;
    summary: string;
    time: string;
    unexplained?: Reason | null;
  };
  type CycleView = {
    digest: string;
    effects: Array<EffectView>;
    number: number;
    seq: number;
    time: string;
  };
  type Diff = {
    admissions: Array<AdmissionChange>;
    from: Moment;
    objects: Array<ObjectChange>;
    queues: Array<QueueChange>;
    summary: string;
    to: Moment;
    totals: DiffTotals;
  };
  type DiffTotals = {
    added: number;
    arrived: number;
    changed: number;
    gained: number;
    grown?: number;
    left: number;
    lost: number;
    moved: number;
    queues: number;
    removed: number;
    shrunk?: number;
  };
  type DifferenceCounts = {
    added: number;
    earlier: number;
    evicted: number;
    larger?: number;
    later: number;
    moved: number;
    neverStarts: number;
    removed: number;
    smaller?: number;
    spared: number;
    starts: number;
  };
  type Disagreement = {
    at: number;
    evicts?: Array<string>;
    message: string;
    observed?: AdmissionView | null;
    pods: number;
    proposed?: AdmissionView | null;
    reason: string;
    since: string;
    workload: string;
  };
  type DomainChoice = {
    candidates: Array<DomainRoom>;
    level?: string | null;
    message: string;
    podSet: string;
    reason: string;
  };
  type DomainCount = {
    count: number;
    values: Array<string>;
  };
  type DomainOccupancy = {
    capacity: number;
    cordonedNodes: number;
    failedNodes: number;
    fragmented: number;
    free: number;
    freeNodes: number;
    nodeCount: number;
    nodes?: Array<NodeOccupancy>;
    path: Array<string>;
    used: number;
  };
  type DomainRoom = {
    chosen?: boolean;
    path: Array<string>;
    pods: number;
  };
  type EffectView = {
    admission?: AdmissionView | null;
    attempt?: number | null;
    effect: string;
    eviction?: EvictionView | null;
    message: string;
    reason?: string | null;
    uid?: string | null;
    workload?: string | null;
  };
  type Ending = {
    admission?: AdmissionView | null;
    exitCode?: number | null;
    message?: string | null;
    outcome: string;
    reason?: string | null;
    seq: number;
    time: string;
  };
  type Episode = {
    causes: Array<Cause>;
    chain: Array<ChainStep>;
    cleared: Array<Cause>;
    command: string;
    domain?: string | null;
    end: string;
    from: number;
    kind: string;
    notes: Array<string>;
    ongoing?: boolean;
    start: string;
    summary: string;
    teams: Array<TeamHarm>;
    to: number;
    unusedResourceHours?: number;
    workloads: Listed_String;
  };
  type Event = {
    count?: number | null;
    cycle?: number | null;
    event: string;
    fields?: Array<FieldChange>;
    kind?: string | null;
    message: string;
    object?: string | null;
    reason?: string | null;
    related?: Array<string>;
    sender?: string | null;
    seq: number;
    time: string;
    until?: string | null;
  };
  type EvictionView = {
    by?: string | null;
    cause?: string | null;
    deadline?: string | null;
    message: string;
    reason: string;
    time: string;
  };
  type FieldChange = {
    from?: string | null;
    message: string;
    path: string;
    to?: string | null;
  };
  type Finish = {
    attempt?: number | null;
    claim?: string | null;
    exitCode?: number | null;
    message?: string | null;
    node?: string | null;
    outcome?: Outcome | null;
    requeue?: boolean | null;
    uid?: string | null;
  };
  type Fix = {
    action: string;
    evicts: Listed_String;
    message: string;
    pods?: PodCount | null;
    priority?: number | null;
    quotas?: Array<QuotaRaise>;
    shrinks?: Listed_String;
    timeLimit?: string | null;
    topology?: LevelChange | null;
    waitFor?: Array<string>;
  };
  type FlavorVerdict = {
    chosen: boolean;
    flavor: string;
    message: string;
    podSets: Array<string>;
    reason: string;
    resources: Array<QuotaNeed>;
  };
  type Guard = {
    attempt?: number | null;
    claim?: string | null;
    node?: string | null;
    uid?: string | null;
  };
  type HeadView = {
    cycle: number;
    hash: string;
    seq: number;
    time?: string | null;
  };
  type Incident = {
    counts: IncidentCounts;
    cycles: number;
    divergedAt?: number | null;
    events: Array<Event>;
    from: Moment;
    identical: boolean;
    next?: string | null;
    summary: string;
    to: Moment;
    total: number;
  };
  type IncidentCounts = {
    admissions: number;
    edits: number;
    evictions: number;
    finishes: number;
    nodeFailures: number;
    scaleUps?: number;
    shrinks?: number;
    submissions: number;
  };
  type Interval = {
    began?: string | null;
    beganEarlier?: boolean;
    eviction?: EvictionView | null;
    from: Moment;
    message?: string | null;
    pods?: number;
    shrink?: EvictionView | null;
    state: WorkloadState;
    to?: Moment | null;
  };
  type LevelChange = {
    from: string;
    required: boolean;
    to: string;
  };
  type Listed_CompetingHead = {
    items: Array<{
      clusterQueue: string;
      flavors: Array<FlavorVerdict>;
      message: string;
      order?: Precedence | null;
      priority: number;
      queued: string;
      reason: string;
      share?: number | null;
      victims: Listed_String;
      workload: string;
    }>;
    total: number;
  };
  type Listed_ExpectedEnd = {
    items: Array<{
      end: string;
      isEstimate: boolean;
      workload: string;
    }>;
    total: number;
  };
  type Listed_Holder = {
    items: Array<{
      amount: string;
      clusterQueue: string;
      expectedEnd?: string | null;
      flavor: string;
      priority: number;
      resource: string;
      workload: string;
    }>;
    total: number;
  };
  type Listed_String = {
    items: Array<string>;
    total: number;
  };
  type Listed_Victim = {
    items: Array<{
      cause: string;
      clusterQueue: string;
      held: BTreeMap;
      keepsPods?: number | null;
      message: string;
      priority: number;
      ranFor?: string | null;
      workload: string;
    }>;
    total: number;
  };
  type Loan = {
    amounts: BTreeMap;
    cohort: string;
    flavor: string;
    message: string;
  };
  type LostWork = {
    message: string;
    ranFor: string;
    resourceSeconds: Record<string, number>;
  };
  type Mark = {
    count: number;
    cycle?: number | null;
    kind: string;
    mark: string;
    message: string;
    object: string;
    seq: number;
    time: string;
  };
  type Marks = {
    from: Moment;
    items: Array<Mark>;
    to: Moment;
    total: number;
  };
  type MeasuredHarm = {
    evictions: number;
    waitedMs: number;
  };
  type Moment = {
    cycle: number;
    seq: number;
    time?: string | null;
  };
  type NodeOccupancy = {
    capacity: number;
    cordoned?: boolean;
    failed?: boolean;
    name: string;
    taint?: string | null;
    used: number;
  };
  type NodeRoom = {
    eligibleNodes: number;
    flavor: string;
    largest: DomainRoom;
    largestWhenEmpty: DomainRoom;
    level?: string | null;
    podSet: string;
    pods: number;
    ruledOut: Array<RuledOutNodes>;
  };
  type Notice = {
    field: string;
    file: string;
    line?: number | null;
    message: string;
    object: string;
  };
  type ObjectChange = {
    change: string;
    fields?: Array<FieldChange>;
    kind: string;
    message: string;
    object: string;
  };
  type ObjectHistory = {
    at: Moment;
    earlier?: number | null;
    events: Array<Event>;
    kind: string;
    object: string;
    summary: string;
    total: number;
    usage?: Usage | null;
  };
  type OccupancyView = {
    at: number;
    domains: Array<DomainOccupancy>;
    flavors: Array<string>;
    levels: Array<string>;
    nodesOmitted?: boolean;
    perUnit: number;
    resource: string;
    resources: Array<string>;
    topologies: Array<string>;
    topology?: string | null;
    unlabelledNodes?: number;
  };
  type Outcome = "Succeeded" | "Failed";
  type Overdraft = {
    flavor: string;
    kind: string;
    maximum: string;
    message: string;
    name: string;
    resource: string;
    used: string;
  };
  type Page_QuotaView = {
    at: u64;
    items: Array<{
      depth: number;
      inactive?: Reason | null;
      kind: string;
      name: string;
      parent?: string | null;
      pending: number;
      resources: Array<ResourceQuota>;
      running: number;
      share?: number | null;
    }>;
    next?: string | null;
  };
  type Page_RecordView = {
    at: u64;
    items: Array<{
      action: string;
      admission?: AdmissionView | null;
      cycle?: CycleView | null;
      hash: string;
      kind?: string | null;
      name?: string | null;
      namespace?: string | null;
      object?: unknown;
      sender?: string | null;
      seq: number;
      summary: string;
      time: string;
    }>;
    next?: string | null;
  };
  type Page_ReservationView = {
    at: u64;
    items: Array<{
      admission?: AdmissionView | null;
      clusterQueue: string;
      isEstimate: boolean;
      nodes: Array<string>;
      nodesMayChange?: boolean;
      resources: BTreeMap;
      since: string;
      start: string;
      waitsFor: Listed_ExpectedEnd;
      workload: string;
    }>;
    next?: string | null;
  };
  type Page_Value = {
    at: u64;
    items: Array<unknown>;
    next?: string | null;
  };
  type Page_WorkloadView = {
    at: u64;
    items: Array<{
      admission?: AdmissionView | null;
      admissionChecks?: Record<string, string>;
      at?: number | null;
      attempt: number;
      claim?: ClaimView | null;
      clusterQueue?: string | null;
      created: string;
      eviction?: EvictionView | null;
      evictions: number;
      finished?: Ending | null;
      inactive?: Reason | null;
      labels?: Record<string, string>;
      lastEviction?: EvictionView | null;
      name: string;
      namespace: string;
      podSets: Array<PodSetView>;
      podsReady?: boolean;
      priority: number;
      queue: string;
      runtime?: string | null;
      shrinking?: Shrinking | null;
      source?: string | null;
      state: WorkloadState;
      submitted: number;
      timeLimit?: string | null;
      uid: string;
      uncheckedPods?: number;
      undercharged?: boolean;
      waiting?: Waiting | null;
    }>;
    next?: string | null;
  };
  type PendingReason = {
    count: number;
    examples: Array<string>;
    message: string;
    reason: string;
  };
  type PendingView = {
    at: number;
    reasons: Array<PendingReason>;
    total: number;
  };
  type PodCount = {
    from: number;
    podSet: string;
    to: number;
  };
  type PodSetRanks = {
    fallback?: Reason | null;
    name: string;
    ranks: Array<RankView>;
  };
  type PodSetView = {
    count: number;
    excess?: BTreeMap;
    minCount?: number | null;
    name: string;
    reclaimable?: number;
    requests: BTreeMap;
  };
  type Pods = {
    attempt?: number | null;
    claim?: string | null;
    node?: string | null;
    podSets?: Array<Record<string, unknown>>;
    uid?: string | null;
  };
  type Postmortem = {
    episodes: Array<Episode>;
    from: Moment;
    resource: string;
    summary: string;
    to: Moment;
    total: number;
  };
  type Precedence = {
    before: string;
    message: string;
    reason: string;
  };
  type Preemptor = {
    clusterQueue: string;
    message: string;
    priority: number;
    workload: string;
  };
  type Preview = {
    at: number;
    overdrafts: Array<Overdraft>;
    summary: string;
    total: number;
    truncated?: boolean;
    workloads: Array<PreviewedWorkload>;
  };
  type PreviewedWorkload = {
    admission?: AdmissionView | null;
    message: string;
    outcome: string;
    reason?: string | null;
    workload: string;
  };
  type Problem = {
    detail: string;
    field?: string | null;
    file?: string | null;
    hint?: string | null;
    limit?: string | null;
    line?: number | null;
    object?: string | null;
    status: number;
    title: string;
    type: string;
  };
  type Progress = {
    done: number;
    step: string;
    total: number;
  };
  type Proof = {
    baseline: MeasuredHarm;
    command: string;
    measure: string;
    message: string;
    percentGone: number;
    request: unknown;
    whatIf: MeasuredHarm;
  };
  type QueueChange = {
    kind: string;
    name: string;
    pending: Array<number>;
    resources: Array<UsageChange>;
    running: Array<number>;
  };
  type QueueOutcomes = {
    baseline: QueueSummary;
    clusterQueue: string;
    differs: boolean;
    whatIf: QueueSummary;
  };
  type QueueSeries = {
    kind: string;
    name: string;
    pending: Array<number>;
    resources: Array<ResourceSeries>;
    running: Array<number>;
    share: Array<number | null>;
  };
  type QueueSummary = {
    admissions: number;
    clusterQueue: string;
    evictions: number;
    scaleUps?: number;
    shrinks?: number;
    utilisation: Record<string, number>;
    wait?: Waits | null;
  };
  type QuotaEdit = {
    borrowingLimit?: TextOrNumber | null;
    cohort?: string | null;
    flavor?: string | null;
    lendingLimit?: TextOrNumber | null;
    nominal?: TextOrNumber | null;
    queue?: string | null;
    resource: string;
  };
  type QuotaMove = {
    flavor: string;
    kind: string;
    name: string;
    nominal: string;
    resource: string;
    usedAfter: string;
    usedBefore: string;
  };
  type QuotaNeed = {
    free: string;
    maximum: string;
    needs: string;
    nominal: string;
    resource: string;
    short?: string | null;
    used: string;
  };
  type QuotaRaise = {
    field: string;
    flavor: string;
    from: string;
    queue: string;
    resource: string;
    to: string;
  };
  type QuotaView = {
    depth: number;
    inactive?: Reason | null;
    kind: string;
    name: string;
    parent?: string | null;
    pending: number;
    resources: Array<ResourceQuota>;
    running: number;
    share?: number | null;
  };
  type RankView = {
    domain: Array<string>;
    done?: boolean;
    index?: number | null;
    node: string;
    pod?: string | null;
    rank: number;
    stopping?: boolean;
    subGroupIndex?: number | null;
    unchecked?: boolean;
  };
  type RanksView = {
    at: number;
    members?: Record<string, Array<string>>;
    name: string;
    namespace: string;
    podSets: Array<PodSetRanks>;
  };
  type Ready = {
    attempt?: number | null;
    claim?: string | null;
    node?: string | null;
    ready?: boolean | null;
    uid?: string | null;
  };
  type Reason = {
    message: string;
    reason: string;
  };
  type RecordView = {
    action: string;
    admission?: AdmissionView | null;
    cycle?: CycleView | null;
    hash: string;
    kind?: string | null;
    name?: string | null;
    namespace?: string | null;
    object?: unknown;
    sender?: string | null;
    seq: number;
    summary: string;
    time: string;
  };
  type RecordedWait = {
    cycle: number;
    message: string;
    reason: string;
  };
  type ReplayView = {
    before: StateBefore;
    identical: boolean;
    recorded: CycleView;
    replayed: CycleView;
  };
  type Report = {
    dryRun: boolean;
    items: Array<Applied>;
    notices: Array<Notice>;
    preview?: Preview | null;
    seq?: u64 | null;
    skipped: Array<Skipped>;
  };
  type ReservationView = {
    admission?: AdmissionView | null;
    clusterQueue: string;
    isEstimate: boolean;
    nodes: Array<string>;
    nodesMayChange?: boolean;
    resources: BTreeMap;
    since: string;
    start: string;
    waitsFor: Listed_ExpectedEnd;
    workload: string;
  };
  type ResourceQuota = {
    borrowed: string;
    borrowingLimit?: string | null;
    flavor: string;
    free: string;
    lendingLimit?: string | null;
    lent: string;
    maximum: string;
    nominal: string;
    overdraft?: string | null;
    resource: string;
    used: string;
    usedThousandths?: number | null;
  };
  type ResourceSeries = {
    borrowed: Array<number>;
    flavor: string;
    nominal: Array<number>;
    perUnit: number;
    resource: string;
    used: Array<number>;
  };
  type RootCause = {
    decisive: boolean;
    message: string;
    records: Array<number>;
  };
  type RuledOutNodes = {
    message: string;
    nodes: Listed_String;
    reason: string;
  };
  type RunSummary = {
    cycles: number;
    evictions?: number;
    lostResourceHours?: Record<string, number>;
    masked?: Array<number>;
    maskedInputs: number;
    outOfCycles?: boolean;
    skipped?: Array<string>;
    skippedInputs: number;
    stillWaiting: number;
    unknownRuntimes: number;
    wait?: Waits | null;
    waitedMs?: number;
  };
  type Settings = {
    at?: number | null;
    maxGracePeriod?: string | null;
    observe?: boolean;
    trackPods?: boolean;
    waitForStop?: boolean;
  };
  type Shadow = {
    at: number;
    compared: number;
    cutShort?: boolean;
    differences: Array<Disagreement>;
    running: number;
    summary: string;
    time: string;
    waiting: number;
  };
  type Shrinking = {
    eviction: EvictionView;
    from: number;
    to: number;
  };
  type Shrunk = {
    attempt?: number | null;
    claim?: string | null;
    node?: string | null;
    pods?: number | null;
    uid?: string | null;
  };
  type SizeOutcomes = {
    baseline: SizeWaits;
    recorded?: SizeWaits | null;
    size: string;
    whatIf: SizeWaits;
  };
  type SizeWaits = {
    maxMs: number;
    meanMs: number;
    workloads: number;
  };
  type Skipped = {
    file: string;
    kind: string;
    line?: number | null;
    name: string;
    why: string;
  };
  type Spans = {
    from: Moment;
    items: Array<WorkloadSpans>;
    next?: string | null;
    to: Moment;
    total: number;
  };
  type SparedGroup = {
    message: string;
    reason: string;
    workloads: Listed_String;
  };
  type StartEstimate = {
    after: string;
    assumptions: Array<string>;
    message: string;
    optimistic?: boolean;
    time: string;
  };
  type StateBefore = {
    digest: string;
    quotas: Array<QuotaView>;
    seq: number;
    workloads: number;
  };
  type Submission = {
    active?: boolean | null;
    claim?: SubmittedClaim | null;
    generateName?: string | null;
    labels?: Record<string, string>;
    maxExecutionTime?: string | null;
    minTotal?: number | null;
    name?: string | null;
    namespace?: string | null;
    podSets: Array<SubmittedPodSet>;
    priority?: number | null;
    priorityClass?: string | null;
    queue: string;
    runtime?: string | null;
    timeLimit?: string | null;
  };
  type SubmittedClaim = {
    leaseSeconds?: number | null;
    node?: string | null;
  };
  type SubmittedPodSet = {
    count?: number | null;
    minCount?: number | null;
    name?: string | null;
    nodeSelector?: Record<string, string>;
    requests?: Record<string, string>;
    terminationGracePeriodSeconds?: number | null;
    tolerations?: Array<SubmittedToleration>;
    topologyRequest?: SubmittedTopologyRequest | null;
  };
  type SubmittedSlice = {
    size: number;
    topology: string;
  };
  type SubmittedToleration = {
    effect?: string | null;
    key?: string | null;
    operator?: string | null;
    tolerationSeconds?: number | null;
    value?: string | null;
  };
  type SubmittedTopologyRequest = {
    podIndexLabel?: string | null;
    podSetGroupName?: string | null;
    podSetSliceRequiredTopology?: string | null;
    podSetSliceSize?: number | null;
    podsetSliceRequiredTopologyConstraints?: Array<SubmittedSlice> | null;
    preferred?: string | null;
    required?: string | null;
    subGroupCount?: number | null;
    subGroupIndexLabel?: string | null;
    unconstrained?: boolean | null;
  };
  type Sweep = {
    at: Moment;
    baseline: RunSummary;
    least?: string | null;
    notes: Array<string>;
    over: string;
    points: Array<SweepPoint>;
    queues: Array<string>;
    summary: string;
  };
  type SweepPoint = {
    counts: DifferenceCounts;
    goal: Array<CheckedCondition>;
    meetsGoal: boolean;
    value: string;
    whatIf: RunSummary;
  };
  type TeamHarm = {
    evictions: number;
    lostResourceHours: Record<string, number>;
    team: string;
    waitedMs: number;
    waitedResourceHours: number;
    workloads: number;
  };
  type Tenant = {
    pods: number;
    workload: string;
  };
  type TenantsView = {
    at: number;
    items: Array<Tenant>;
  };
  type TextOrNumber = string | number;
  type TopologyAssignment = {
    domains: Array<DomainCount>;
    levels: Array<string>;
  };
  type Trigger = {
    message: string;
    reason: string;
    sender?: string | null;
    seq: number;
    time: string;
  };
  type Usage = {
    next?: string | null;
    points: Array<Moment>;
    queues: Array<QueueSeries>;
    total: number;
  };
  type UsageChange = {
    borrowed: Array<string>;
    flavor: string;
    nominal: Array<string>;
    resource: string;
    used: Array<string>;
  };
  type Viewpoint = {
    at: Moment;
    first: Moment;
    head: Moment;
    isBundle: boolean;
    isCycle: boolean;
    present: string;
    time: string;
  };
  type WaitSeconds = {
    max: number;
    p50: number;
    p95: number;
    p99: number;
  };
  type Waited = {
    atLeast?: boolean;
    message: string;
    passedBy: number;
    passedLately: number;
    since: string;
    waitedMs: number;
  };
  type Waiting = {
    cycle?: number | null;
    message: string;
    neverFits?: boolean;
    reason: string;
  };
  type Waits = {
    max: number;
    p50: number;
    p90: number;
    p95?: number;
    p99: number;
  };
  type WhatIf = {
    at: Moment;
    baseline: RunSummary;
    changes: Array<string>;
    conditions?: Array<CheckedCondition>;
    counts: DifferenceCounts;
    failed?: boolean;
    notes: Array<string>;
    queues: Array<QueueOutcomes>;
    sizes?: Array<SizeOutcomes>;
    summary: string;
    to: Moment;
    total: number;
    truncated: boolean;
    until: string;
    whatIf: RunSummary;
    workloads: Array<WorkloadDifference>;
  };
  type WhatIfRequest = {
    addNodes?: AddedNodes | null;
    apply?: string | null;
    at?: TextOrNumber | null;
    cycles?: number | null;
    drop?: Array<TextOrNumber>;
    dropQueue?: string | null;
    failIf?: string | null;
    goal?: string | null;
    limit?: number | null;
    policy?: boolean;
    queues?: Array<string>;
    quotas?: Array<QuotaEdit>;
    removeDomains?: Array<string>;
    rules?: number | null;
    since?: TextOrNumber | null;
    sweep?: string | null;
    to?: TextOrNumber | null;
    undo?: Array<TextOrNumber>;
    until?: TextOrNumber | null;
    workloads?: Array<string>;
  };
  type Why = {
    at: number;
    current: WhyCurrent;
    name: string;
    namespace: string;
    recorded?: WhyRecorded | null;
    state: WorkloadState;
    summary: string;
  };
  type WhyAdmitted = {
    admission: AdmissionView;
    borrowed: Array<Loan>;
    cycle: number;
    flavors: Array<FlavorVerdict>;
    heads: Listed_CompetingHead;
    message: string;
    order: Array<Precedence>;
    placement: Array<DomainChoice>;
    preempted: Listed_Victim;
    quota: Array<QuotaMove>;
    time: string;
    trigger?: Trigger | null;
    unexplained?: Reason | null;
  };
  type WhyCurrent = {
    ahead: Listed_String;
    blockers: Array<Blocker>;
    estimate?: StartEstimate | null;
    fixes: Array<Fix>;
    fixesNote?: Reason | null;
    flavors: Array<FlavorVerdict>;
    holders: Listed_Holder;
    neverFits: boolean;
    notes: Array<Reason>;
    reservation?: ReservationView | null;
    spared: Array<SparedGroup>;
    victims: Listed_Victim;
    waited?: Waited | null;
  };
  type WhyEvicted = {
    cause?: string | null;
    cycle: number;
    lost?: LostWork | null;
    message: string;
    preemptor?: Preemptor | null;
    reason: string;
    rootCauses?: Array<RootCause>;
    spared: Array<SparedGroup>;
    time: string;
    unexplained?: Reason | null;
    victims: Listed_Victim;
  };
  type WhyGrown = {
    cycle: number;
    droppedIn?: number | null;
    message: string;
    pods: number;
    time: string;
  };
  type WhyRecorded = {
    admission?: WhyAdmitted | null;
    cycle: number;
    eviction?: WhyEvicted | null;
    growth?: WhyGrown | null;
    shrink?: WhyEvicted | null;
    wait?: RecordedWait | null;
  };
  type WorkloadDifference = {
    baseline?: Course | null;
    clusterQueue?: string | null;
    difference: string;
    message: string;
    shiftMs?: number | null;
    whatIf?: Course | null;
    workload: string;
  };
  type WorkloadSpans = {
    clusterQueue?: string | null;
    ended?: string | null;
    intervals: Array<Interval>;
    name: string;
    namespace: string;
    omitted?: number;
    priority: number;
    queue: string;
    victims?: Array<string>;
  };
  type WorkloadState = "Pending" | "QuotaReserved" | "Admitted" | "Evicting" | "Finished" | "Inactive";
  type WorkloadView = {
    admission?: AdmissionView | null;
    admissionChecks?: Record<string, string>;
    at?: number | null;
    attempt: number;
    claim?: ClaimView | null;
    clusterQueue?: string | null;
    created: string;
    eviction?: EvictionView | null;
    evictions: number;
    finished?: Ending | null;
    inactive?: Reason | null;
    labels?: Record<string, string>;
    lastEviction?: EvictionView | null;
    name: string;
    namespace: string;
    podSets: Array<PodSetView>;
    podsReady?: boolean;
    priority: number;
    queue: string;
    runtime?: string | null;
    shrinking?: Shrinking | null;
    source?: string | null;
    state: WorkloadState;
    submitted: number;
    timeLimit?: string | null;
    uid: string;
    uncheckedPods?: number;
    undercharged?: boolean;
    waiting?: Waiting | null;
  };
  type u64 = number;
}
