/* The least that any tracer, any sampler with a thread of its own, and any follower of waits or objects can cost. */
#include <pthread.h>
#include <ruby.h>
#include <ruby/debug.h>
#include <ruby/thread.h>
#include <string.h>

#define PLAIN_HOOK (RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG)
#define READINGS (1 << 19)

static volatile unsigned long long readings[READINGS];
static unsigned long long reading_count;

static void nothing(VALUE data, rb_trace_arg_t *event) {}

static void append_counter(VALUE data, rb_trace_arg_t *event) {
#ifdef __x86_64__
    readings[reading_count++ % READINGS] = __builtin_ia32_rdtsc();
#endif
}

static void read_clock(rb_event_flag_t event, const rb_internal_thread_event_data_t *thread, void *data) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
}

static VALUE with_hook(void (*hook)(VALUE, rb_trace_arg_t *), rb_event_flag_t events) {
    rb_add_event_hook2((rb_event_hook_func_t)hook, events, Qnil, PLAIN_HOOK);
    rb_yield(Qnil);
    rb_remove_event_hook((rb_event_hook_func_t)hook);
    return Qnil;
}

static VALUE with_call_hook(VALUE self, VALUE keeps_time) {
    return with_hook(RTEST(keeps_time) ? append_counter : nothing, RUBY_EVENT_CALL | RUBY_EVENT_RETURN);
}

static VALUE with_object_hook(VALUE self) {
    return with_hook(nothing, RUBY_INTERNAL_EVENT_NEWOBJ);
}

static rb_postponed_job_handle_t window_job;
static long left_in_window;

static void count_down(VALUE data, rb_trace_arg_t *event) {
    if (--left_in_window == 0) rb_postponed_job_trigger(window_job);
}

static void close_window(void *data) { rb_remove_event_hook((rb_event_hook_func_t)count_down); }

/* Has a hook on for the next so many objects. */
static VALUE open_object_window(VALUE self, VALUE objects) {
    left_in_window = NUM2LONG(objects);
    window_job = rb_postponed_job_preregister(0, close_window, NULL);
    rb_add_event_hook2((rb_event_hook_func_t)count_down, RUBY_INTERNAL_EVENT_NEWOBJ, Qnil, PLAIN_HOOK);
    return Qnil;
}

/* They only read a clock, as a thread gives up the GVL, gets ready and takes it, and around each pause of the collector. */
static VALUE with_wait_hooks(VALUE self) {
    rb_internal_thread_event_hook_t *hook = rb_internal_thread_add_event_hook(read_clock, RUBY_INTERNAL_THREAD_EVENT_MASK, NULL);
    with_hook(append_counter, RUBY_INTERNAL_EVENT_GC_ENTER | RUBY_INTERNAL_EVENT_GC_EXIT);
    rb_internal_thread_remove_event_hook(hook);
    return Qnil;
}

/* The start of a thread's execution context. Its frames grow down from the end of its stack. */
struct context {
    VALUE *stack;
    size_t words;
    char *volatile frame;
};

struct ticker {
    long period;
    struct context *copied;
    char frames[1 << 16];
};

/* By deadlines, since sleeps of one period would tick less often than that. They count from its start: on whole
   milliseconds they would share interrupts with the kernel's own tick, as no fair sample may. */
static void *tick(void *data) {
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (struct ticker *ticker = data;;) {
        clock_gettime(CLOCK_MONOTONIC, &now);
        long since_tick = (1000000000 + now.tv_nsec - start.tv_nsec) % ticker->period;
        nanosleep(&(struct timespec){.tv_nsec = ticker->period - since_tick}, NULL);
        if (ticker->copied) {
            char *top = ticker->copied->frame, *end = (char *)(ticker->copied->stack + ticker->copied->words);
            memcpy(ticker->frames, top, (end - top) % sizeof ticker->frames);
        }
    }
}

/* One that `copies` reads the calling thread's frames at each tick, and does nothing with them. */
static VALUE with_ticker(VALUE self, VALUE milliseconds, VALUE copies) {
    struct context *context = ((struct context **)RTYPEDDATA_DATA(rb_thread_current()))[6];
    struct ticker ticker = {NUM2LONG(milliseconds) * 1000000, RTEST(copies) ? context : NULL};
    pthread_t thread;
    pthread_create(&thread, NULL, tick, &ticker);
    rb_yield(Qnil);
    pthread_cancel(thread);
    pthread_join(thread, NULL);
    return Qnil;
}

void Init_floors(void) {
    rb_define_global_function("with_call_hook", with_call_hook, 1);
    rb_define_global_function("with_object_hook", with_object_hook, 0);
    rb_define_global_function("open_object_window", open_object_window, 1);
    rb_define_global_function("with_wait_hooks", with_wait_hooks, 0);
    rb_define_global_function("with_ticker", with_ticker, 2);
}
