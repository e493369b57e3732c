"""A site keeps datasets, environments and downloads for later jobs.

Runners verify each before use and make again what is damaged. The core has `housekeeping` free what is idle.
"""
