; The driver: the loop that every thread of a run is in. `launch.py` explains its tables.

%Task = type { ptr, i64, i64, i64, ptr, i64 }  ; entry, share, shares, needs, places, their count
%Place = type { i64, i64 }                     ; which of the run's arrays, the byte within it
%Run = type { i64, i64, i64, [0 x ptr] }       ; tasks taken, tasks done, a fault, the arrays

declare i32 @sched_yield()

; Take tasks and do them, until `count` are done.
define void @drive(ptr %tasks, i64 %count, ptr %run, ptr %ticks) {
start:
  %done.at = getelementptr %Run, ptr %run, i64 0, i32 1
  br label %look
look:
  %tries = phi i64 [0, %start], [0, %work], [%more, %wait], [%tries, %take], [0, %give_way]
  %next = load atomic i64, ptr %run monotonic, align 8
  %done = load atomic i64, ptr %done.at acquire, align 8
  %is_over = icmp sge i64 %done, %count
  br i1 %is_over, label %leave, label %barrier
barrier:  ; A task may start when all those of earlier stages are done.
  %needs.at = getelementptr %Task, ptr %tasks, i64 %next, i32 3
  %needs = load i64, ptr %needs.at
  %is_ready = icmp sge i64 %done, %needs
  br i1 %is_ready, label %take, label %wait
take:  ; This fails if another thread has taken the task since we looked.
  %after = add i64 %next, 1
  %attempt = cmpxchg ptr %run, i64 %next, i64 %after monotonic monotonic
  %is_ours = extractvalue { i64, i1 } %attempt, 1
  br i1 %is_ours, label %work, label %look
work:
  call void @stamp(ptr %ticks, i64 %next, i64 0)
  call void @work(ptr %tasks, i64 %next, ptr %run)
  call void @stamp(ptr %ticks, i64 %next, i64 1)
  atomicrmw add ptr %done.at, i64 1 release
  br label %look
wait:
  %more = add i64 %tries, 1
  %is_patient = icmp slt i64 %more, 20000
  br i1 %is_patient, label %look, label %give_way
give_way:  ; The thread that we wait for may be waiting for this very core.
  call i32 @sched_yield()
  br label %look
leave:
  ret void
}

; Find the addresses of one task's arrays, and call its stage. After a fault, do nothing.
define internal void @work(ptr %tasks, i64 %number, ptr %run) noinline {
start:
  %task.at = getelementptr %Task, ptr %tasks, i64 %number
  %task = load %Task, ptr %task.at
  %places = extractvalue %Task %task, 4
  %count = extractvalue %Task %task, 5
  %addresses = alloca ptr, i64 %count
  %fault.at = getelementptr %Run, ptr %run, i64 0, i32 2
  %earlier = load atomic i64, ptr %fault.at monotonic, align 8
  %is_well = icmp eq i64 %earlier, 0
  br i1 %is_well, label %find, label %leave
find:
  %n = phi i64 [0, %start], [%after, %find]
  %place.at = getelementptr %Place, ptr %places, i64 %n
  %place = load %Place, ptr %place.at
  %which = extractvalue %Place %place, 0
  %byte = extractvalue %Place %place, 1
  %array.at = getelementptr %Run, ptr %run, i64 0, i32 3, i64 %which
  %array = load ptr, ptr %array.at
  %address = getelementptr i8, ptr %array, i64 %byte
  %address.at = getelementptr ptr, ptr %addresses, i64 %n
  store ptr %address, ptr %address.at
  %after = add i64 %n, 1
  %has_more = icmp slt i64 %after, %count
  br i1 %has_more, label %find, label %call
call:
  %entry = extractvalue %Task %task, 0
  %share = extractvalue %Task %task, 1
  %shares = extractvalue %Task %task, 2
  %fault = call i32 %entry(ptr %addresses, i64 %share, i64 %shares)
  %has_failed = icmp ne i32 %fault, 0
  br i1 %has_failed, label %report, label %leave
report:  ; One number holds both: the task's in its upper half, and the fault's in its lower.
  %upper = shl i64 %number, 32
  %lower = zext i32 %fault to i64
  %both = or i64 %upper, %lower
  store atomic i64 %both, ptr %fault.at monotonic, align 8
  br label %leave
leave:
  ret void
}

; In a profiled run, note the CPU's clock as a task starts (0) or ends (1).
define internal void @stamp(ptr %ticks, i64 %task, i64 %end) {
  %is_profiled = icmp ne ptr %ticks, null
  br i1 %is_profiled, label %note, label %leave
note:
  %now = call i64 @llvm.readcyclecounter()
  %now.at = getelementptr [2 x i64], ptr %ticks, i64 %task, i64 %end
  store i64 %now, ptr %now.at
  br label %leave
leave:
  ret void
}
