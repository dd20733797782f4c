"""A real GTK 3 form for the tests: `python form.py NAME`. ctypes spares them PyGObject."""

import ctypes
import os
import sys

gtk = ctypes.CDLL("libgtk-3.so.0")
callbacks = []  # C holds them, so Python must too


def call(function, *arguments):
    native = getattr(gtk, function)
    native.restype = ctypes.c_void_p
    return ctypes.c_void_p(native(*(value.encode() if isinstance(value, str) else value for value in arguments)))


def as_callback(function):
    def run_once():
        function()
        return 0  # a timer isn't to repeat

    callbacks.append(ctypes.CFUNCTYPE(ctypes.c_int)(run_once))
    return callbacks[-1]


def add(widget):
    call("gtk_container_add", column, widget)
    return widget


def field(label, text):
    caption, entry = add(call("gtk_label_new", label)), add(call("gtk_entry_new"))
    call("gtk_label_set_mnemonic_widget", caption, entry)
    call("gtk_entry_set_text", entry, text)
    return entry


def button(label, action):
    widget = add(call("gtk_button_new_with_label", label))
    call("g_signal_connect_data", widget, "clicked", as_callback(action), None, None, 0)
    return widget


def say(text):
    call("gtk_label_set_text", status, text)


def ask():
    dialog = call("gtk_dialog_new")
    call("gtk_window_set_title", dialog, "Are you sure?")
    call("gtk_window_set_modal", dialog, 1)
    back = call("gtk_dialog_add_button", dialog, "Back", 1)
    close = as_callback(lambda: call("gtk_widget_destroy", dialog))
    call("g_signal_connect_data", back, "clicked", close, None, None, 0)
    call("gtk_widget_show_all", dialog)


call("g_set_prgname", sys.argv[1])
call("gtk_init", None, None)
window = call("gtk_window_new", 0)
call("gtk_window_set_title", window, f"{sys.argv[1]} form")
column = call("gtk_box_new", 1, 0)
call("gtk_container_add", window, column)

field("Name", "Zoé 山田 ليلى 🙂")
field("City", "")
call("gtk_entry_set_visibility", field("Word", "plum-lantern-42"), 0)
field("API key", "quince-8841")
call("gtk_widget_set_sensitive", field("Account", "A-17"), 0)
add(call("gtk_check_button_new_with_label", "Subscribe"))
status = add(call("gtk_label_new", "Last key quince-8841 <b>"))
button("Save", lambda: say("Saved"))
button("Send", lambda: call("g_timeout_add", 300, as_callback(lambda: say("Sent")), None))
button("Nothing", lambda: None)
once = button("Once", lambda: call("gtk_button_set_label", once, "Delete all"))
button("Ask", ask)
button("Quit", lambda: os._exit(0))
call("gtk_widget_set_sensitive", button("Locked", lambda: say("Unlocked")), 0)
call("gtk_widget_set_no_show_all", button("Hidden", lambda: None), 1)

call("gtk_widget_show_all", window)
call("gtk_main")
