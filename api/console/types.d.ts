// The parts of the API's answers that the console reads, named as in /openapi.json. `Event` is `LogEvent` here.

interface Page<T> { items: T[]; next: string | null; at: number; }
interface Listed<T> { items: T[]; total: number; }
interface NodeManifest {
  metadata: { labels?: Record<string, string> };
  status: { allocatable?: Record<string, string>; usage?: Record<"placed" | "outside", Record<string, string>> };
}
interface AdmissionView {
  admittedAt?: string; clusterQueue: string; cycle?: number; podSetAssignments: AssignmentView[];
}
interface AssignmentView {
  count: number; flavors: Record<string, string>; name: string; topologyAssignment?: TopologyAssignment;
}
type BTreeMap = Record<string, string>;
interface Blocker { flavor?: string; message: string; nodes?: NodeRoom[]; quota?: QuotaNeed[]; reason: string; }
interface CompetingHead {
  clusterQueue: string; flavors: FlavorVerdict[]; message: string; order?: Precedence; priority: number; reason: string;
  share?: number | null; victims: Listed<string>; workload: string;
}
interface Course {
  eviction?: EvictionView; evictions: number; finished?: string; restarted?: string; runningAtFork?: boolean;
  started?: string; state: WorkloadState;
}
interface CycleHeads {
  cycle: number; heads: Listed<CompetingHead>; seq: number; summary: string; time: string; unexplained?: Reason;
}
interface CycleView { digest: string; effects: EffectView[]; number: number; seq: number; time: string; }
interface DifferenceCounts { earlier: number; evicted: number; later: number; spared: number; starts: number; }
interface DomainChoice { level?: string; message: string; podSet: string; reason: string; }
interface DomainCount { count: number; values: string[]; }
interface DomainOccupancy {
  capacity: number; cordonedNodes: number; failedNodes: number; fragmented: number; free: number; freeNodes: number;
  nodeCount: number; nodes?: NodeOccupancy[]; path: string[]; used: number;
}
interface EffectView {
  admission?: AdmissionView; effect: string; eviction?: EvictionView; message: string; reason?: string;
  workload?: string;
}
interface Ending { admission?: AdmissionView; outcome: string; seq: number; time: string; }
interface LogEvent {
  count?: number; cycle?: number; event: string; fields?: FieldChange[]; kind?: string; message: string;
  object?: string; reason?: string; related?: string[]; seq: number; time: string; until?: string;
}
interface EvictionView { by?: string; cause?: string; message: string; reason: string; time: string; }
interface FieldChange { from?: string; message: string; path: string; to?: string; }
interface Fix {
  action: string; evicts: Listed<string>; message: string; pods?: PodCount; priority?: number; quotas?: QuotaRaise[];
  topology?: LevelChange; waitFor?: string[];
}
interface FlavorVerdict {
  chosen: boolean; flavor: string; message: string; podSets: string[]; reason: string; resources: QuotaNeed[];
}
interface HeadView { cycle: number; seq: number; time?: string; }
interface Holder {
  amount: string; clusterQueue: string; expectedEnd?: string; flavor: string; priority: number; resource: string;
  workload: string;
}
interface Interval { eviction?: EvictionView; from: Moment; message?: string; state: WorkloadState; to?: Moment; }
interface LevelChange { from: string; required: boolean; to: string; }
interface Loan { cohort: string; flavor: string; message: string; }
interface LostWork { message: string; }
interface Mark {
  count: number; cycle?: number; kind: string; mark: string; message: string; object: string; seq: number; time: string;
}
interface Marks { from: Moment; items: Mark[]; to: Moment; total: number; }
interface Moment { cycle: number; seq: number; time?: string; }
interface NodeOccupancy { capacity: number; cordoned?: boolean; failed?: boolean; name: string; used: number; }
interface NodeRoom { flavor: string; level?: string; podSet: string; pods: number; ruledOut: RuledOutNodes[]; }
interface ObjectHistory {
  at: Moment; earlier?: number; events: LogEvent[]; kind: string; object: string; summary: string; total: number;
  usage?: Usage;
}
interface OccupancyView {
  at: number; domains: DomainOccupancy[]; levels: string[]; nodesOmitted?: boolean; perUnit: number; resource: string;
  resources: string[]; topologies: string[]; topology?: string; unlabelledNodes?: number;
}
interface PendingReason { count: number; examples: string[]; message: string; reason: string; }
interface PendingView { at: number; reasons: PendingReason[]; total: number; }
interface PodCount { from: number; podSet: string; to: number; }
interface PodSetRanks { name: string; ranks: RankView[]; }
interface PodSetView { count: number; name: string; requests: BTreeMap; }
interface Precedence { before: string; message: string; reason: string; }
interface Preemptor { clusterQueue: string; message: string; priority: number; workload: string; }
interface QueueOutcomes { baseline: QueueSummary; clusterQueue: string; whatIf: QueueSummary; }
interface QueueSeries {
  kind: string; name: string; pending: number[]; resources: ResourceSeries[]; running: number[];
  share: (number | null)[];
}
interface QueueSummary { admissions: number; clusterQueue: string; evictions: number; wait?: Waits; }
interface QuotaMove {
  flavor: string; kind: string; name: string; nominal: string; resource: string; usedAfter: string; usedBefore: string;
}
interface QuotaNeed { free: string; maximum: string; nominal: string; resource: string; short?: string; used: string; }
interface QuotaRaise { field: string; flavor: string; from: string; queue: string; resource: string; to: string; }
interface QuotaView {
  depth: number; inactive?: Reason; kind: string; name: string; parent?: string; pending: number;
  resources: ResourceQuota[]; running: number; share?: number | null;
}
interface RankView { domain: string[]; node: string; pod?: string; rank: number; }
interface RanksView { at: number; name: string; namespace: string; podSets: PodSetRanks[]; }
interface Reason { message: string; reason: string; }
interface RecordView {
  action: string; admission?: AdmissionView; cycle?: CycleView; kind?: string; name?: string; namespace?: string;
  object?: unknown; seq: number; summary: string; time: string;
}
interface RecordedWait { cycle: number; message: string; reason: string; }
interface ReplayView { before: StateBefore; identical: boolean; recorded: CycleView; replayed: CycleView; }
interface ResourceQuota {
  borrowed: string; flavor: string; free: string; lent: string; maximum: string; nominal: string; overdraft?: string;
  resource: string; used: string;
}
interface ResourceSeries {
  borrowed: number[]; flavor: string; nominal: number[]; perUnit: number; resource: string; used: number[];
}
interface RuledOutNodes { message: string; nodes: Listed<string>; reason: string; }
interface RunSummary { cycles: number; }
interface Spans { from: Moment; items: WorkloadSpans[]; next?: string | null; to: Moment; total: number; }
interface SparedGroup { message: string; reason: string; workloads: Listed<string>; }
interface StartEstimate { after: string; assumptions: string[]; message: string; time: string; }
interface StateBefore { digest: string; quotas: QuotaView[]; seq: number; workloads: number; }
interface Tenant { pods: number; workload: string; }
interface TenantsView { at: number; items: Tenant[]; }
interface TopologyAssignment { domains: DomainCount[]; levels: string[]; }
interface Trigger { message: string; reason: string; seq: number; time: string; }
interface Usage { next?: string | null; points: Moment[]; queues: QueueSeries[]; total: number; }
interface Victim {
  cause: string; clusterQueue: string; held: BTreeMap; message: string; priority: number; workload: string;
}
interface Waiting { cycle?: number; message: string; neverFits?: boolean; reason: string; }
interface Waits { max: number; p50: number; }
interface WhatIf {
  at: Moment; baseline: RunSummary; changes: string[]; counts: DifferenceCounts; notes: string[];
  queues: QueueOutcomes[]; summary: string; to: Moment; total: number; until: string; whatIf: RunSummary;
  workloads: WorkloadDifference[];
}
interface Why {
  at: number; current: WhyCurrent; name: string; namespace: string; recorded?: WhyRecorded | null; state: WorkloadState;
  summary: string;
}
interface WhyAdmitted {
  admission: AdmissionView; borrowed: Loan[]; cycle: number; flavors: FlavorVerdict[]; heads: Listed<CompetingHead>;
  message: string; order: Precedence[]; placement: DomainChoice[]; preempted: Listed<Victim>; quota: QuotaMove[];
  time: string; trigger?: Trigger; unexplained?: Reason;
}
interface WhyCurrent {
  ahead: Listed<string>; blockers: Blocker[]; estimate?: StartEstimate; fixes: Fix[]; fixesNote?: Reason;
  flavors: FlavorVerdict[]; holders: Listed<Holder>; neverFits: boolean; notes: Reason[]; spared: SparedGroup[];
  victims: Listed<Victim>;
}
interface WhyEvicted {
  cause?: string; cycle: number; lost?: LostWork; message: string; preemptor?: Preemptor; reason: string;
  spared: SparedGroup[]; time: string; unexplained?: Reason; victims: Listed<Victim>;
}
interface WhyRecorded { admission?: WhyAdmitted; cycle: number; eviction?: WhyEvicted; wait?: RecordedWait; }
interface WorkloadDifference {
  baseline?: Course | null; clusterQueue?: string; difference: string; message: string; whatIf?: Course | null;
  workload: string;
}
interface WorkloadSpans {
  clusterQueue?: string; ended?: string; intervals: Interval[]; name: string; namespace: string; priority: number;
  queue: string; victims?: string[];
}
type WorkloadState = "Pending" | "QuotaReserved" | "Admitted" | "Evicting" | "Finished" | "Inactive";
interface WorkloadView {
  admission?: AdmissionView; admissionChecks?: Record<string, string>; at?: number; clusterQueue?: string;
  created: string; eviction?: EvictionView; evictions: number; finished?: Ending; inactive?: Reason;
  labels?: Record<string, string>; name: string; namespace: string; podSets: PodSetView[]; priority: number;
  queue: string; runtime?: string; source?: string; state: WorkloadState; submitted: number; waiting?: Waiting;
}
