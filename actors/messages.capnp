# What the processes of a job say to each other. Each struct here has a twin in messages.hpp, which says what it means,
# with members of the same names.
#
# Only equal builds work together, so any of this may change, but for what a refusal needs: the first three members of
# Message, the first field of each Hello, and Outcome.

@0xd2a7c3e58b1f4967;

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("troupe::actors::schema");

struct Message {
  union {
    agentHello @0 :AgentHello;
    workerHello @1 :WorkerHello;
    outcome @2 :Outcome;
    welcome @3 :Welcome;
    ready @4 :Ready;
    heartbeat @5 :Heartbeat;

    workerConfig @6 :WorkerConfig;
    workerList @7 :WorkerList;
    dismiss @8 :Dismiss;
    exited @9 :Exited;
    leaving @10 :Leaving;

    halt @11 :Halt;
    halted @12 :Halted;
    form @13 :Form;
    broken @14 :Broken;

    assign @15 :Assign;
    reduced @16 :Reduced;
    commit @17 :Commit;
    committed @18 :Committed;
    evaluate @19 :Evaluate;
    tallied @20 :Tallied;
    snapshot @21 :Snapshot;
    snapped @22 :Snapped;

    request @23 :Request;
    access @24 :Access;
    want @25 :Want;
    chunk @26 :Chunk;
    stored @27 :Stored;
    written @28 :Written;

    infoRequest @29 :InfoRequest;
    clusterInfo @30 :ClusterInfo;
    account @31 :Account;
    faulted @32 :Faulted;
  }
}

# Values

using Step = Int64;
using Nanoseconds = Int64;

struct Range { begin @0 :Int64; end @1 :Int64; }
struct Generation { start @0 :Int64; count @1 :Int64; }
struct Version { generation @0 :Generation; step @1 :Step; }
struct Holding { version @0 :Version; shards @1 :List(Int32); }
struct Owners { first @0 :Int32; second @1 :Int32; }
struct Move { shard @0 :Int32; from @1 :Int32; to @2 :Int32; turn @3 :Int32; }
struct ShardDigest { shard @0 :Int32; digest @1 :UInt64; }
struct Deadlines { deadAfter @0 :Nanoseconds; stuckAfter @1 :Nanoseconds; patience @2 :Nanoseconds; }
struct Culprit { microBatch @0 :Int64; slot @1 :Int32; }
struct SampleFault { sample @0 :Int64; fault @1 :Text; }
struct Assignment { runs @0 :List(Range); }

struct Sharding {
  enum Strategy { automatic @0; allreduce @1; sharded @2; central @3; fullySharded @4; }
  strategy @0 :Strategy;
  copies @1 :Int32;
  activationBudget @2 :UInt64;
}

struct PhaseTimes {
  data @0 :Nanoseconds;
  compute @1 :Nanoseconds;
  reduce @2 :Nanoseconds;
  wait @3 :Nanoseconds;
  vote @4 :Nanoseconds;
}

struct Span {
  enum Activity {
    microBatch @0; data @1; reduce @2; measure @3; vote @4; update @5; gather @6; evaluate @7; state @8; act @9;
    bucket @10;
  }
  activity @0 :Activity;
  step @1 :Step;
  index @2 :Int64;
  begin @3 :Nanoseconds;
  length @4 :Nanoseconds;
}

struct Account {
  spent @0 :PhaseTimes;
  microBatches @1 :Int64;
  microBatchTime @2 :Nanoseconds;
  reducedBytes @3 :UInt64;
  spans @4 :List(Span);
}

struct GpuReading {
  utilization @0 :Float64;
  memoryUsed @1 :Float64;
  memoryTotal @2 :Float64;
  temperature @3 :Float64;
  power @4 :Float64;
}

struct Vitals { memory @0 :UInt64; mail @1 :UInt64; gpus @2 :List(GpuReading); }

struct StepResult {
  loss @0 :Float64;
  gradientNorm @1 :Float64;
  learningRate @2 :Float64;
  skipped @3 :Bool;
  figures @4 :List(Float64);
}

struct StepRecord {
  step @0 :Step;
  result @1 :StepResult;
  time @2 :Float64;
  duration @3 :Nanoseconds;
  workers @4 :Int32;
  culprits @5 :List(Culprit);
  damaged @6 :List(SampleFault);
}

struct Confusion { label @0 :Int32; prediction @1 :Int32; }
struct Mistake { place @0 :Int64; classes @1 :Confusion; probability @2 :Float64; loss @3 :Float64; }

struct Tally {
  struct Count { key @0 :Confusion; value @1 :Int64; }
  struct Sums { key @0 :Text; value @1 :List(Float64); }
  samples @0 :Int64;
  sums @1 :List(Sums);
  damaged @2 :List(SampleFault);
  answers @3 :List(Text);
  confusions @4 :List(Count);
  mistakes @5 :List(Mistake);
}

# Joining

struct AgentHello { build @0 :Text; host @1 :Text; agent @2 :Text; }

struct WorkerHello {
  struct Setting { key @0 :Text; value @1 :Text; }
  build @0 :Text;
  host @1 :Text;
  agent @2 :Text;
  place @3 :Int32;
  pid @4 :Int32;
  device @5 :Text;
  gpu @6 :Text;
  nccl @7 :List(Setting);
  deviceName @8 :Text;
}

struct Outcome {
  enum Code { finished @0; failed @1; badInput @2; stopped @3; outdated @4; }
  code @0 :Code;
  message @1 :Text;
}

struct Welcome {
  deadlines @0 :Deadlines;
  run @1 :Text;
  job @2 :Text;
  admission @3 :Text;
  slot @4 :Int32;
  threads @5 :Int32;
  sharesGpu @6 :Bool;
  plannedWorkers @7 :Int32;
  sharding @8 :Sharding;
}

struct Capacity { share @0 :Float64; sums @1 :Float64; }

struct Ready {
  admission @0 :Text;
  data @1 :UInt64;
  arithmetic @2 :Text;
  threads @3 :Int32;
  frozen @4 :UInt64;
  sharding @5 :Sharding;
  reason @6 :Text;
  shards @7 :List(Int64);
  capacity @8 :Capacity;
}

struct Heartbeat { working @0 :Bool; progress @1 :Int64; account @2 :Account; vitals @3 :Vitals; }

# Agents

struct WorkerConfig {
  coordinator @0 :Text;
  token @1 :Data;
  hello @2 :WorkerHello;
  threads @3 :Int32;
  fairThreads @4 :Int32;
  sharesGpu @5 :Bool;
  advertise @6 :Text;
  dataPath @7 :Text;
  memory @8 :UInt64;
  cpus @9 :List(Int32);
  sharers @10 :Int32;
  sharesDisk @11 :Bool;
}

struct WorkerList { present @0 :List(Int32); proven @1 :List(Int32); }
struct Dismiss { pid @0 :Int32; reason @1 :Text; }
struct Exited { pid @0 :Int32; fate @1 :Text; replaced @2 :Bool; }
struct Leaving {}
struct InfoRequest {}
struct ClusterInfo { data @0 :UInt64; addresses @1 :List(WorkerHello.Setting); }

# Generations

struct Halt { generation @0 :Generation; logged @1 :Step; opensRendezvous @2 :Bool; }

struct Halted {
  generation @0 :Generation;
  holding @1 :Holding;
  voted @2 :Holding;
  uniform @3 :Bool;
  records @4 :List(StepRecord);
  address @5 :Text;
  rendezvous @6 :Data;
}

struct Form {
  enum Source { members @0; checkpoint @1; seed @2; }
  generation @0 :Generation;
  rank @1 :Int32;
  size @2 :Int32;
  parent @3 :Text;
  rendezvous @4 :Data;
  ticket @5 :Text;
  version @6 :Version;
  source @7 :Source;
  placement @8 :List(Owners);
  checkpoint @9 :Text;
  fetched @10 :List(Int32);
  moves @11 :List(Move);
  uniform @12 :Bool;
}

struct Broken { generation @0 :Generation; peer @1 :Int32; cause @2 :Text; }

# Work

struct Assign { generation @0 :Generation; last @1 :Step; traced @2 :Range; }

struct Faulted { generation @0 :Generation; cause @1 :Text; doubtful @2 :Bool; }

struct Reduced {
  generation @0 :Generation;
  record @1 :StepRecord;
  computed @2 :Nanoseconds;
  waited @3 :Nanoseconds;
  digests @4 :List(ShardDigest);
}

struct Commit {
  generation @0 :Generation;
  step @1 :Step;
  reducing @2 :Nanoseconds;
  reassign @3 :Bool;
  assignment @4 :Assignment;
}

struct Committed { generation @0 :Generation; records @1 :List(StepRecord); }
struct Evaluate { generation @0 :Generation; portions @1 :Range; rounds @2 :Int64; }
struct Tallied { generation @0 :Generation; portion @1 :Int64; tally @2 :Tally; }

struct Snapshot {
  generation @0 :Generation;
  save @1 :Text;
  part @2 :Int64;
  shards @3 :List(Int32);
  after @4 :Step;
  version @5 :Version;
}

struct Snapped { generation @0 :Generation; step @1 :Step; digests @2 :List(ShardDigest); }

# A checkpoint's bytes

struct FilePiece {
  enum File { model @0; optimizer @1; }
  file @0 :File;
  offset @1 :Int64;
  bytes @2 :Int64;
  digest @3 :UInt64;
}

struct Request { name @0 :Text; }
struct Access { folder @0 :Data; window @1 :Int32; }
struct Want { name @0 :Text; place @1 :FilePiece; }
struct Chunk { name @0 :Text; place @1 :FilePiece; bytes @2 :Data; }
struct Stored {}
struct Written { name @0 :Text; part @1 :Int64; pieces @2 :List(FilePiece); fault @3 :Text; refused @4 :Bool; }
