/* The least that any tracer costs: the VM calls a function that does nothing. */
#include <ruby.h>
#include <ruby/debug.h>

static void nothing(VALUE data, rb_trace_arg_t *event) {}

static VALUE with_empty_hook(VALUE self) {
    rb_add_event_hook2((rb_event_hook_func_t)nothing, RUBY_EVENT_CALL | RUBY_EVENT_RETURN, Qnil,
                       RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG);
    rb_yield(Qnil);
    rb_remove_event_hook((rb_event_hook_func_t)nothing);
    return Qnil;
}

void Init_empty_hook(void) { rb_define_global_function("with_empty_hook", with_empty_hook, 0); }
